#include "site/records/requests.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "service/methods.h"
#include "site/records/audit_log.h"

enum { FORMAT_VERSION = 1, SHORTEST_ID = 6, DIGEST_LENGTH = sizeof(Digest) - 1 };

const char *decision_name(Decision decision) {
  return (const char *[]){"", "waiting", "approved", "denied"}[decision];
}

static Path folder_of(const char *state, Decision decision) {
  return file_path(file_path(state, "requests").text, decision_name(decision));
}

static Path path_of(const char *state, Decision decision, const char *job) {
  Label name;
  snprintf(name.text, sizeof name.text, "%.*s.json", DIGEST_LENGTH, job);
  return file_path(folder_of(state, decision).text, name.text);
}

/* It looks where a request starts before where it is moved to, so it misses none in passing. */
Decision requests_find(const char *state, const Digest *job) {
  for (Decision decision = DECISION_WAITING; decision <= DECISION_DENIED; decision++)
    if (access(path_of(state, decision, job->text).text, F_OK) == 0) return decision;
  return DECISION_NONE;
}

typedef LIST(Digest) Jobs;

static bool list_jobs(const char *state, Decision decision, const char *id, Jobs *jobs,
                      Error *error) {
  Path folder = folder_of(state, decision);
  DIR *listing = opendir(folder.text);
  if (listing == NULL) return errno == ENOENT || fail_file("open", folder.text, error);
  bool ok = true;
  for (const struct dirent *entry; ok && (entry = readdir(listing)) != NULL;) {
    const char *name = entry->d_name;
    Digest job = {0};
    if (strspn(name, "0123456789abcdef") != DIGEST_LENGTH ||
        strcmp(name + DIGEST_LENGTH, ".json") != 0 || strncasecmp(name, id, strlen(id)) != 0)
      continue;
    memcpy(job.text, name, DIGEST_LENGTH);
    ok = list_push(jobs, job, error);
  }
  closedir(listing);
  return ok;
}

bool requests_add(const char *state, const Digest *job, json_object *request, Error *error) {
  if (requests_find(state, job) != DECISION_NONE) return true;
  Jobs waiting = {0};
  bool ok = list_jobs(state, DECISION_WAITING, "", &waiting, error);
  memory_free(waiting.items);
  if (ok && waiting.count >= MAX_WAITING_REQUESTS) {
    error_set_code(error, CODE_DENIED, "the job needs approval, and %d others are waiting for that",
                   MAX_WAITING_REQUESTS);
    return fail_hint(error, "ask the site's owner to approve or deny those");
  }
  return ok && json_attach(request, "format_version", json_object_new_int(FORMAT_VERSION), error) &&
         file_make_private_folders(folder_of(state, DECISION_WAITING).text, error) &&
         json_write_file(path_of(state, DECISION_WAITING, job->text).text, request, error);
}

json_object *requests_read(const char *state, const Digest *job, Error *error) {
  Decision decision = requests_find(state, job);
  json_object *request =
      json_read_versioned(path_of(state, decision, job->text).text, FORMAT_VERSION, error);
  if (request != NULL && json_attach_text(request, "job", job->text, error) &&
      json_attach_text(request, "decision", decision_name(decision), error))
    return request;
  json_object_put(request);
  return NULL;
}

static int by_time(const void *first, const void *second) {
  const json_object *a = *(json_object *const *)first, *b = *(json_object *const *)second;
  int order = strcmp(json_member_text(a, "time"), json_member_text(b, "time"));
  return order != 0 ? order : strcmp(json_member_text(a, "job"), json_member_text(b, "job"));
}

json_object *requests_list(const char *state, const char *id, Error *error) {
  json_object *all = json_object_new_array();
  Jobs jobs = {0};
  bool ok = all != NULL || fail(error, HANSA_NO_MEMORY, "out of memory");
  for (Decision decision = DECISION_WAITING; ok && decision <= DECISION_DENIED; decision++)
    ok = list_jobs(state, decision, id, &jobs, error);
  for (size_t i = 0; ok && i < jobs.count; i++) {
    json_object *request = requests_read(state, &jobs.items[i], error);
    ok = request != NULL && json_attach(all, NULL, request, error) != NULL;
  }
  memory_free(jobs.items);
  if (!ok) return json_object_put(all), NULL;
  json_object_array_sort(all, by_time);
  return all;
}

/* For a job that the site has not held back, such as one whose digest the analyst has sent. */
static json_object *make_unseen(const char *digest, Error *error) {
  Digest job = {0};
  for (size_t i = 0; i < DIGEST_LENGTH; i++) job.text[i] = (char)tolower(digest[i]);
  json_object *request = json_new_versioned(FORMAT_VERSION, error);
  if (json_attach_text(request, "time", clock_stamp(time(NULL)).text, error) &&
      json_attach_text(request, "job", job.text, error))
    return request;
  json_object_put(request);
  return NULL;
}

typedef struct {
  const char *id;
  json_object *found; /* by digest */
} Search;

/* Such a job needed no approval, but its owner may want to stop it, or to spare it some rules. */
static bool find_accepted(void *state, json_object *entry, Error *error) {
  const Search *search = state;
  const char *job = json_member_text(entry, "job");
  return strcmp(json_member_text(entry, "verdict"), "accepted") != 0 ||
         strspn(job, "0123456789abcdef") != DIGEST_LENGTH ||
         strncasecmp(job, search->id, strlen(search->id)) != 0 ||
         json_attach(search->found, job, json_object_get(entry), error) != NULL;
}

static bool add_from_log(const char *state, const char *id, json_object *all, Error *error) {
  Search search = {id, json_object_new_object()};
  bool ok = audit_log_read(state, &(LogReading){find_accepted, .state = &search}, error);
  for (struct lh_entry *each = json_first_member(search.found); ok && each != NULL;
       each = each->next)
    ok = json_attach(all, NULL, json_object_get((json_object *)each->v), error) != NULL;
  json_object_put(search.found);
  return ok;
}

json_object *requests_pick(const char *state, const char *id, Error *error) {
  json_object *all = strlen(id) >= SHORTEST_ID ? requests_list(state, id, error) : NULL;
  size_t count = all != NULL && (json_count(all) > 0 || add_from_log(state, id, all, error))
                     ? json_count(all)
                     : 0;
  json_object *request = count == 1 ? json_object_get(json_item(all, 0)) : NULL;
  json_object_put(all);
  if (request != NULL || error->status != HANSA_OK) return request;
  if (strlen(id) == DIGEST_LENGTH && strspn(id, "0123456789abcdefABCDEF") == DIGEST_LENGTH)
    return make_unseen(id, error);
  error_set(error, HANSA_DATA_ERROR,
            count == 0 ? "this site has no request '%.100s'"
                       : "several requests start with '%.100s'",
            id);
  error_set_hint(error, count == 0 ? "`hansa site requests` gives the id of each"
                                   : "give the job's whole digest, from `hansa site requests`");
  return NULL;
}

static Digest job_of(const json_object *request) {
  Digest job;
  snprintf(job.text, sizeof job.text, "%s", json_member_text(request, "job"));
  return job;
}

bool requests_decide(const char *state, json_object *request, Decision decision, Error *error) {
  Digest job = job_of(request);
  Decision before = requests_find(state, &job);
  Path from = path_of(state, before, job.text), to = path_of(state, decision, job.text);
  return file_make_private_folders(folder_of(state, decision).text, error) &&
         (before == DECISION_NONE
              ? json_write_file(to.text, request, error)
              : rename(from.text, to.text) == 0 || fail_file("move", from.text, error)) &&
         json_attach_text(request, "decision", decision_name(decision), error);
}

bool requests_drop_outdated(const char *state, json_object *dropped, Error *error) {
  json_object *all = requests_list(state, "", error);
  bool ok = all != NULL;
  for (size_t i = 0; ok && i < json_count(all); i++) {
    const json_object *request = json_item(all, i);
    Digest job = job_of(request);
    Decision decision = requests_find(state, &job);
    Path path = path_of(state, decision, job.text);
    if (decision != DECISION_DENIED && json_member_flag(request, "takes_new_columns"))
      ok = (unlink(path.text) == 0 || fail_file("remove", path.text, error)) &&
           json_attach_text(dropped, NULL, job.text, error);
  }
  json_object_put(all);
  return ok;
}
