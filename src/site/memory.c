#include "site/memory.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/list.h"
#include "clients/memories.h"
#include "formats/protobuf.h"

typedef LIST(uint64_t) Rounds;

/* The caller names the run, so only a digest of that name goes into a path. */
static char *run_path(const char *folder, const char *run, Error *error) {
  return file_join(folder, digest_bytes(run, strlen(run)).text, error);
}

static const char rows_name[] = "rows.txt", job_name[] = "job.pb";

static Path run_file(const char *folder, const char *run, const char *name) {
  return file_path(file_path(folder, digest_bytes(run, strlen(run)).text).text, name);
}

static bool compare_rows(const char *path, const Digest *rows, Error *error) {
  size_t length;
  char *noted = file_read(path, sizeof rows->text, &length, error);
  bool is_same = noted != NULL && strcmp(noted, rows->text) == 0;
  memory_free(noted);
  if (noted == NULL || is_same) return is_same;
  error_set_code(error, CODE_DENIED, "this site's rows have changed since the run began");
  return fail_hint(error, "restart it with the data and flags that it had, or start a new run from "
                          "this one's model with --init");
}

bool site_memory_check_rows(const char *folder, const char *run, const Digest *rows, bool may_begin,
                            Error *error) {
  Path own = file_path(folder, digest_bytes(run, strlen(run)).text),
       path = file_path(own.text, rows_name);
  if (access(path.text, F_OK) == 0) return compare_rows(path.text, rows, error);
  if (may_begin)
    return file_make_private_folders(folder, error) && file_make_private_folders(own.text, error) &&
           file_replace(path.text, rows->text, strlen(rows->text), error);
  error_set_code(error, CODE_DENIED, "this site has lost the state that it had when the run began");
  return fail_hint(error, "restart it with the --state folder that it had, or start a new run from "
                          "this one's model with --init");
}

bool site_memory_knows(const char *folder, const char *run) {
  return run[0] != '\0' && access(run_file(folder, run, rows_name).text, F_OK) == 0;
}

bool site_memory_note_job(const char *folder, const Wire__ClientRequest *request, Error *error) {
  Wire__ClientRequest job = *request;
  size_t length = job.n_code = 0;
  char *bytes = packer_finish(&(Packer){.error = error}, &job, &length);
  bool ok = bytes != NULL &&
            file_replace(run_file(folder, request->run, job_name).text, bytes, length, error);
  memory_free(bytes);
  return ok;
}

Wire__ClientRequest *site_memory_recall_job(const char *folder, const char *run, Error *error) {
  size_t length = 0;
  char *bytes = file_read(run_file(folder, run, job_name).text, MAX_PROTOBUF_BYTES, &length, error);
  Wire__ClientRequest *request =
      bytes != NULL ? wire_unpack(&wire__client_request__descriptor, bytes, length, error) : NULL;
  memory_free(bytes);
  return request;
}

static Label file_name(uint64_t round) {
  Label name;
  snprintf(name.text, sizeof name.text, "round-%06" PRIu64 ".pb", round);
  return name;
}

static bool list_rounds(const char *path, Rounds *rounds, Error *error) {
  DIR *listing = opendir(path);
  if (listing == NULL) return errno == ENOENT || errno == ENOTDIR || fail_file("open", path, error);
  bool ok = true;
  for (const struct dirent *entry; ok && (entry = readdir(listing)) != NULL;) {
    uint64_t round = strtoull(entry->d_name + strcspn(entry->d_name, "0123456789"), NULL, 10);
    ok = strcmp(entry->d_name, file_name(round).text) != 0 || list_push(rounds, round, error);
  }
  closedir(listing);
  return ok;
}

/* 0 if there is none. */
static uint64_t last_up_to(const Rounds *rounds, uint64_t limit) {
  uint64_t last = 0;
  for (size_t i = 0; i < rounds->count; i++)
    if (rounds->items[i] <= limit && rounds->items[i] > last) last = rounds->items[i];
  return last;
}

bool site_memory_load(const char *folder, const char *run, uint64_t rounds_done, const Type *type,
                      Value **memory, Error *error) {
  Rounds rounds = {0};
  char *path = run_path(folder, run, error), *file = NULL, *bytes = NULL;
  size_t length = 0;
  bool ok = path != NULL && list_rounds(path, &rounds, error);
  uint64_t last = last_up_to(&rounds, rounds_done);
  if (ok && last > 0)
    ok = (file = file_join(path, file_name(last).text, error)) != NULL &&
         (bytes = file_read(file, MAX_PROTOBUF_BYTES, &length, error)) != NULL &&
         ((*memory = protobuf_to_value(bytes, length, type, error)) != NULL ||
          fail_note(error, "in '%s'", file));
  memory_free(bytes);
  memory_free(file);
  memory_free(path);
  memory_free(rounds.items);
  return ok;
}

static bool write_round(const char *path, uint64_t round, Value *memory, const Type *type,
                        Error *error) {
  size_t length = 0;
  char *bytes = protobuf_from_value(memory, type, &length, error),
       *file = file_join(path, file_name(round).text, error);
  bool ok = bytes != NULL && file != NULL && file_make_private_folders(path, error) &&
            file_replace(file, bytes, length, error);
  memory_free(bytes);
  memory_free(file);
  return ok;
}

/* A round is run again if another site could not keep it. */
static bool is_needed(const Rounds *rounds, uint64_t round, const Wire__Keep *request) {
  for (size_t i = 0; i < request->n_saved && i < KEPT_CHECKPOINTS; i++)
    if (last_up_to(rounds, request->saved[i]) == round) return true;
  return round == request->round ||
         round == last_up_to(rounds, request->round - !request->only_prunes);
}

bool site_memory_keep(const char *folder, const Wire__Keep *request, Value *memory,
                      const Type *type, Error *error) {
  Rounds rounds = {0};
  char *path = run_path(folder, request->run, error);
  bool forgets = memory == NULL && !request->only_prunes;
  bool ok = path != NULL &&
            (memory == NULL || write_round(path, request->round, memory, type, error)) &&
            list_rounds(path, &rounds, error);
  for (size_t i = 0; ok && i < rounds.count; i++) {
    if (!forgets && is_needed(&rounds, rounds.items[i], request)) continue;
    char *file = file_join(path, file_name(rounds.items[i]).text, error);
    ok = file != NULL && (unlink(file) == 0 || fail_file("remove", file, error));
    memory_free(file);
  }
  if (ok && forgets) {
    unlink(file_path(path, rows_name).text);
    unlink(file_path(path, job_name).text);
    rmdir(path);
  }
  memory_free(path);
  memory_free(rounds.items);
  return ok;
}
