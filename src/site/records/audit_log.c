#include "site/records/audit_log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "formats/json_value.h"

#define HEAD_FILE "log.head"

/* A line ends with this, its digest, a quote and a brace. The digest is of all that is before. */
static const char hash_mark[] = ",\"hash\":\"";
enum {
  DIGEST_LENGTH = sizeof(Digest) - 1,
  ENDING_BYTES = sizeof hash_mark - 1 + DIGEST_LENGTH + 3
};
enum { FORMAT_VERSION = 1, COUNT_DIGITS = 20, HEAD_BYTES = COUNT_DIGITS + DIGEST_LENGTH + 2 };
/* An entry's place in the chain comes last, so the end of the file tells where to go on from. */
enum { TAIL_BYTES = 256 };

typedef struct {
  size_t count;
  Digest hash;
} Head;

json_object *audit_log_begin(const char *event, Error *error) {
  json_object *entry = json_new_versioned(FORMAT_VERSION, error);
  if (json_attach_text(entry, "time", clock_stamp(time(NULL)).text, error) &&
      json_attach_text(entry, "event", event, error))
    return entry;
  json_object_put(entry);
  return NULL;
}

/* It is empty if the file is missing or unreadable. */
static Head read_head(const char *state) {
  Head head = {0};
  size_t length = 0;
  char *text = file_read(file_path(state, HEAD_FILE).text, HEAD_BYTES, &length, &(Error){0});
  if (text != NULL && length == HEAD_BYTES) {
    head.count = strtoull(text, NULL, 10);
    memcpy(head.hash.text, text + COUNT_DIGITS + 1, DIGEST_LENGTH);
  }
  memory_free(text);
  return head;
}

/* It is written in place, and may lag after a crash, since the log itself is the record. */
static bool write_head(const char *state, const Head *head, Error *error) {
  char text[HEAD_BYTES + 1];
  snprintf(text, sizeof text, "%0*zu %s\n", COUNT_DIGITS, head->count, head->hash.text);
  Path path = file_path(state, HEAD_FILE);
  int file = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  bool ok = (file >= 0 && write(file, text, HEAD_BYTES) == HEAD_BYTES) ||
            fail_file("write", path.text, error);
  if (file >= 0) close(file);
  return ok;
}

/* The later of the two heads, so that going on after lost entries does not hide their loss. */
static Head find_head(const char *state, int file, off_t size, bool *ends_line) {
  static const char mark[] = ",\"entry\":";
  char tail[TAIL_BYTES + 1] = {0};
  ssize_t length = pread(file, tail, TAIL_BYTES, size > TAIL_BYTES ? size - TAIL_BYTES : 0);
  *ends_line = length <= 0 || tail[length - 1] == '\n';
  Head head = read_head(state), last = {0};
  const char *place = strstr(tail, mark);
  if (place == NULL || !*ends_line || length < ENDING_BYTES) return head;
  last.count = strtoull(place + strlen(mark), NULL, 10);
  memcpy(last.hash.text, tail + length - DIGEST_LENGTH - 3, DIGEST_LENGTH);
  return last.count > head.count ? last : head;
}

static bool append(const char *state, int file, const char *path, json_object *entry,
                   Error *error) {
  off_t size = lseek(file, 0, SEEK_END);
  bool ends_line;
  Head head = find_head(state, file, size, &ends_line);
  const char *body =
      json_attach(entry, "entry", json_object_new_uint64(++head.count), error) != NULL &&
              json_attach_text(entry, "previous", head.hash.text, error)
          ? json_text(entry, false, error)
          : NULL;
  if (body == NULL) return false;
  size_t length = strlen(body) - 1;
  head.hash = digest_bytes(body, length);
  Text line = {0};
  text_add(&line, "%s%.*s%s%s\"}\n", ends_line ? "" : "\n", (int)length, body, hash_mark,
           head.hash.text);
  length = line.count;
  char *bytes = text_finish(&line, error);
  errno = ENOSPC;
  bool ok =
      bytes != NULL && ((write(file, bytes, length) == (ssize_t)length && fdatasync(file) == 0) ||
                        fail_file("write", path, error));
  memory_free(bytes);
  /* Half a line would look like tampering. */
  if (!ok && ftruncate(file, size) != 0) error_add_note(error, "it now ends with part of a line");
  return ok && write_head(state, &head, error);
}

bool audit_log_add(const char *state, json_object *entry, bool ok, Error *error) {
  Path path = file_path(state, AUDIT_LOG_FILE);
  ok = ok && entry != NULL;
  int file = ok ? open(path.text, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR) : -1;
  ok = ok && ((file >= 0 && flock(file, LOCK_EX) == 0) || fail_file("open", path.text, error)) &&
       append(state, file, path.text, entry, error);
  if (file >= 0) close(file);
  json_object_put(entry);
  return ok;
}

/* ---- Reading ---- */

static void note_damage(LogReading *reading, const char *format, ...) PRINTF_LIKE(2, 3);
static void note_damage(LogReading *reading, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  if (reading->damage[0] == '\0')
    vsnprintf(reading->damage, sizeof reading->damage, format, arguments);
  va_end(arguments);
}

static void check_line(LogReading *reading, String line, const json_object *entry,
                       const Head *saved) {
  size_t number = ++reading->count, body = line.length - ENDING_BYTES;
  Digest hash = line.length > ENDING_BYTES ? digest_bytes(line.bytes, body) : (Digest){0};
  Label ending;
  snprintf(ending.text, sizeof ending.text, "%s%s\"}\n", hash_mark, hash.text);
  if (entry == NULL || line.length <= ENDING_BYTES || strcmp(line.bytes + body, ending.text) != 0)
    note_damage(reading, "line %zu has been changed", number);
  else if (strcmp(json_member_text(entry, "previous"), reading->head.text) != 0 ||
           json_member_number(entry, "entry") != (double)number)
    note_damage(reading, "line %zu does not follow from the one before it", number);
  else if (number == saved->count && strcmp(hash.text, saved->hash.text) != 0)
    note_damage(reading, "the lines up to %zu are not those that were written", number);
  else if (number == 1 && strcmp(json_member_text(entry, "event"), "start") != 0)
    note_damage(reading, "it does not begin with the site's start");
  else if (json_object_object_get_ex(entry, "damage", NULL))
    note_damage(reading, "the site found it so at the start in line %zu", number);
  reading->head = hash;
}

static bool read_lines(FILE *file, off_t size, const Head *saved, LogReading *reading,
                       Error *error) {
  char *line = NULL;
  size_t capacity = 0;
  bool ok = true;
  for (ssize_t length; ok && size > 0 && (length = getline(&line, &capacity, file)) > 0;
       size -= length) {
    json_object *entry = NULL;
    Error cause = {0};
    if (!json_parse(line, (size_t)length, &entry, &cause) && cause.status == HANSA_NO_MEMORY)
      ok = (*error = cause, false);
    check_line(reading, (String){line, (size_t)length}, entry, saved);
    ok = ok && (reading->visit == NULL || !json_object_is_type(entry, json_type_object) ||
                reading->visit(reading->state, entry, error));
    json_object_put(entry);
  }
  free(line);
  return ok;
}

/* The lock is let go before the lines are read, or a slow reader would hold the site up. */
bool audit_log_read(const char *state, LogReading *reading, Error *error) {
  Path path = file_path(state, AUDIT_LOG_FILE);
  FILE *file = fopen(path.text, "re");
  if (file == NULL && errno != ENOENT) return fail_file("open", path.text, error);
  if (file != NULL) flock(fileno(file), LOCK_SH);
  Head saved = read_head(state);
  bool ok = true;
  if (file != NULL) {
    off_t size = lseek(fileno(file), 0, SEEK_END);
    flock(fileno(file), LOCK_UN);
    lseek(fileno(file), 0, SEEK_SET);
    ok = read_lines(file, size, &saved, reading, error) &&
         (!ferror(file) || fail_file("read", path.text, error));
    fclose(file);
  }
  if (reading->count < saved.count)
    note_damage(reading, "it has %zu lines, and had %zu", reading->count, saved.count);
  if (reading->count == 0 && access(file_path(state, STATUS_FILE).text, F_OK) == 0)
    note_damage(reading, "it is empty, though the site has run");
  /* A crash can come between the first line and the head. */
  if (saved.count == 0 && reading->count > 1) note_damage(reading, HEAD_FILE " is missing");
  return ok;
}
