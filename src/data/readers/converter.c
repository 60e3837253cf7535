#include "data/readers/converter.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/activity.h"
#include "base/claims.h"
#include "base/file.h"
#include "data/readers/conversion.h"
#include "data/table/observations.h"

enum { READ_BYTES = 64 * 1024, POLL_MILLISECONDS = 100 };

/* It is installed beside the modules, so it is sought where dlopen would seek one of them. */
static bool find_program(const char *path, Path *program, Error *error) {
  static const char here = 0;
  void *self = NULL;
  Dl_serinfo size, *folders = NULL;
  if (dladdr1(&here, &(Dl_info){0}, &self, RTLD_DL_LINKMAP) != 0 &&
      dlinfo(self, RTLD_DI_SERINFOSIZE, &size) == 0) {
    if ((folders = memory_allocate(1, size.dls_size + sizeof size, error)) == NULL) return false;
    *folders = size;
    if (dlinfo(self, RTLD_DI_SERINFO, folders) != 0) folders->dls_cnt = 0;
  }
  bool found = false;
  for (unsigned i = 0; folders != NULL && i < folders->dls_cnt && !found; i++) {
    const Dl_serpath *paths = folders->dls_serpath;
    *program = file_path(paths[i].dls_name, CONVERTER_NAME);
    found = access(program->text, X_OK) == 0;
  }
  memory_free(folders);
  if (found) return true;
  error_set(error, HANSA_SYSTEM_ERROR, "cannot find the program %s, which reads '%s'",
            CONVERTER_NAME, path);
  return fail_hint(error, "it is installed in lib/hansa; name that folder in LD_LIBRARY_PATH");
}

/* In a process group of its own, it is not sent the Ctrl-C that is meant for Hansa. */
static int spawn(Converter *converter, const char *const *arguments, int input, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t process = 0;
  int status = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  if (status == 0) status = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (status == 0)
    status = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  if (status == 0)
    status =
        posix_spawn(&process, *arguments, &actions, &attributes, (char *const *)arguments, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (status == 0) converter->process = process;
  return status;
}

/* The converter seeks, so a pipe's bytes are given to it as a file in memory. -1 on failure. */
static int open_input(const char *path, const Value *piped) {
  if (piped == NULL) return open(path, O_RDONLY | O_CLOEXEC);
  int file = memfd_create("table", MFD_CLOEXEC);
  for (size_t done = 0; file >= 0 && done < piped->count;) {
    ssize_t count =
        pwrite(file, (const char *)piped->data + done, piped->count - done, (off_t)done);
    if (count <= 0) return close(file), -1;
    done += (size_t)count;
  }
  return file;
}

static bool run(Converter *converter, const Value *piped, const char *const *arguments,
                Error *error) {
  int input = open_input(converter->path, piped), ends[2];
  if (input < 0) return fail_file("open", converter->path, error);
  int status = pipe2(ends, O_CLOEXEC) == 0 ? 0 : errno;
  if (status == 0) {
    status = spawn(converter, arguments, input, ends[1]);
    converter->pipe = ends[0];
    close(ends[1]);
    if (status != 0) close(ends[0]);
  }
  close(input);
  errno = status;
  return status == 0 || fail_file("start", *arguments, error);
}

typedef struct {
  LIST(const char *) list;
  Arena arena;
} Arguments;

static bool add_wish(Arguments *arguments, char letter, const char *text, Error *error) {
  char *wish = arena_allocate(&arguments->arena, strlen(text) + 2, 1, error);
  if (wish == NULL) return false;
  *wish = letter;
  memcpy(wish + 1, text, strlen(text) + 1);
  return list_push(&arguments->list, wish, error);
}

/* Levels that are all numerals may have been either the values or their labels. */
static bool wish_for_levels(Arguments *arguments, const char *name, Names levels, Error *error) {
  for (size_t i = 0; i < levels.count; i++)
    if (!number_parse(levels.items[i], &(double){0}, &(DecimalMark){0}))
      return add_wish(arguments, LETTER_TEXT, name, error);
  return true;
}

static bool wish_for_columns(Arguments *arguments, const Dataset *described, Error *error) {
  const char *label = described->label_name;
  bool ok = true;
  if (label != NULL && described->label_columns != NULL)
    ok = add_wish(arguments, LETTER_NUMBERS, label, error);
  else if (label != NULL && described->class_names != NULL)
    ok = wish_for_levels(arguments, label, (Names){described->class_names, described->class_count},
                         error);
  for (size_t i = 0; ok && i < described->column_count; i++) {
    const Column *column = &described->columns[i];
    ok = column->use == COLUMN_NUMBER
             ? add_wish(arguments, LETTER_NUMBERS, column->name, error)
             : wish_for_levels(arguments, column->name,
                               (Names){column->levels, column->level_count}, error);
  }
  return ok;
}

static bool wish_for_privacy(Arguments *arguments, const DataRequest *request, Error *error) {
  const Observations *asked = request->observations;
  return add_wish(arguments, LETTER_BY_LABELS, "", error) &&
         (asked == NULL || asked->kind != OBSERVE_NUMBERS ||
          add_wish(arguments, LETTER_NUMBERS, asked->column, error));
}

bool converter_start(Converter *converter, const DataRequest *request, const char *path,
                     const Value *piped, TableKind kind, Known known, Error *error) {
  const DataOptions *options = request->options;
  *converter = (Converter){options, path, .kind = kind};
  Path program, catalogue;
  if (table_kind_find_catalogue(kind, path, &catalogue) &&
      !claims_check_read(catalogue.text, error))
    return false;
  if (!find_program(path, &program, error)) return false;
  Spelling kind_number = number_spell(kind), skipped = number_spell(options->skip_lines);
  const char *fixed[ARGUMENT_WISHES] = {
      program.text,
      [ARGUMENT_VERSION] = HANSA_VERSION,
      [ARGUMENT_KIND] = kind_number.text,
      [ARGUMENT_PATH] = path,
      [ARGUMENT_SHEET] = options->sheet,
      [ARGUMENT_ENCODING] = options->encoding,
      [ARGUMENT_SKIP_LINES] = options->has_skip_lines ? skipped.text : NULL,
      [ARGUMENT_NO_HEADER] = options->no_header ? "yes" : NULL,
      [ARGUMENT_DECIMAL_COMMA] = request->decimal == MARK_COMMA ? "yes" : NULL,
      [ARGUMENT_KNOWN_NAME] = known.name};
  Arguments arguments = {0};
  bool ok = true, has_labels = kind != TABLE_WORKBOOK && kind != TABLE_JSON;
  for (size_t i = 0; ok && i < ARGUMENT_WISHES; i++)
    ok = list_push(&arguments.list, fixed[i] != NULL ? fixed[i] : "", error);
  for (size_t i = 0; ok && i < options->not_missing.count; i++)
    ok = add_wish(&arguments, LETTER_NOT_MISSING, options->not_missing.items[i], error);
  ok =
      ok && (!options->may_lack_sheet || add_wish(&arguments, LETTER_ANY_SHEET, "", error)) &&
      (!has_labels || known.described == NULL ||
       wish_for_columns(&arguments, known.described, error)) &&
      (!has_labels || !request->reads_rows_alone || wish_for_privacy(&arguments, request, error)) &&
      list_push(&arguments.list, NULL, error) && run(converter, piped, arguments.list.items, error);
  memory_free(arguments.list.items);
  arena_destroy(&arguments.arena);
  return ok;
}

/* It has crashed, or passed a limit of the system's, or it makes no sense. */
static bool refuse_stopped(const Converter *converter, Error *error) {
  error_set(error, HANSA_DATA_ERROR,
            "'%s' is %s that seems to be damaged, since %s stopped part way through it",
            converter->path, table_kind_name(converter->kind), CONVERTER_NAME);
  return fail_hint(error, "copy it again, or save it again from the program that made it");
}

/* Waits until that many bytes are there to be used. */
static bool receive(Converter *converter, size_t wanted, Error *error) {
  size_t held = converter->received.count - converter->used;
  if (held >= wanted) return true;
  if (!list_reserve(&converter->received, wanted + READ_BYTES, error)) return false;
  char *bytes = converter->received.items;
  memmove(bytes, bytes + converter->used, held);
  converter->used = 0;
  converter->received.count = held;
  while (converter->received.count < wanted) {
    if (!check_cancelled(activity()->cancelled, error)) return false;
    if (poll(&(struct pollfd){.fd = converter->pipe, .events = POLLIN}, 1, POLL_MILLISECONDS) <= 0)
      continue;
    ssize_t count = read(converter->pipe, bytes + converter->received.count, READ_BYTES);
    if (count <= 0) return refuse_stopped(converter, error);
    converter->received.count += (size_t)count;
  }
  return true;
}

static bool take_types(Converter *converter, const char *bytes, size_t count, Error *error) {
  if (!list_reserve(&converter->types, count + 1, error)) return false;
  memcpy(converter->types.items, bytes, count);
  converter->types.count = count;
  return true;
}

static bool take_error(const Converter *converter, MessageHead head, const char *cause,
                       Error *error) {
  if (strlen(cause) + 1 == head.length || head.number == HANSA_OK)
    return refuse_stopped(converter, error);
  error_set(error, (HansaStatus)head.number, "%s", cause);
  return fail_hint(error, "%s", cause + strlen(cause) + 1);
}

bool converter_next(Converter *converter, Records *records, bool *ended, Error *error) {
  for (MessageHead head;;) {
    if (!receive(converter, sizeof head, error)) return false;
    memcpy(&head, converter->received.items + converter->used, sizeof head);
    if (head.length > MAX_RECORD_BYTES) return refuse_stopped(converter, error);
    if (!receive(converter, sizeof head + head.length, error)) return false;
    const char *bytes = converter->received.items + converter->used + sizeof head;
    converter->used += sizeof head + head.length;
    if (head.kind == MESSAGE_END) return *ended = true;
    if (head.kind == MESSAGE_TYPES) {
      if (!take_types(converter, bytes, head.length, error)) return false;
      continue;
    }
    if (head.kind > MESSAGE_END || head.length == 0 || bytes[head.length - 1] != '\0')
      return refuse_stopped(converter, error);
    if (head.kind == MESSAGE_ERROR) return take_error(converter, head, bytes, error);
    if (head.kind == MESSAGE_ROW)
      return records_add(records, bytes, head.length, head.number, error);
    data_warn(converter->options, "%s", bytes);
  }
}

void converter_stop(Converter *converter) {
  memory_free(converter->received.items);
  memory_free(converter->types.items);
  if (converter->process == 0) return;
  /* A host that reaps every child may have done so, and the id may then be another process's. */
  if (waitpid(converter->process, NULL, WNOHANG) == 0) {
    kill(converter->process, SIGKILL);
    while (waitpid(converter->process, NULL, 0) < 0 && errno == EINTR) continue;
  }
  close(converter->pipe);
}
