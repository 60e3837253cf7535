#include "site/records/recorder.h"

#include "base/clock.h"
#include "site/log.h"
#include "site/records/audit_log.h"
#include "site/records/job_words.h"
#include "site/records/shown_code.h"
#include "site/settings.h"
#include "site/stages.h"
#include "types/notation.h"

/* The host's hooks are not told of the call, but run on its thread. */
static _Thread_local struct {
  const Incoming *incoming;
  bool has_verdict;
  Digest awaited;
} current;

void recorder_destroy(Recorder *recorder) {
  for (size_t i = 0; i < MAX_KNOWN_CALLERS; i++) json_object_put(recorder->callers[i].about);
}

void recorder_begin_call(const Incoming *incoming) {
  current.incoming = incoming;
  current.has_verdict = false;
  current.awaited = (Digest){0};
}

static const char *who_calls(void) {
  return current.incoming->who != NULL ? current.incoming->who : "a caller with no credentials";
}

/* Needs the lock. */
static KnownCaller *find_caller(Recorder *recorder) {
  Digest connection = digest_bytes(current.incoming->caller, strlen(current.incoming->caller));
  KnownCaller *caller = recorder->callers;
  for (KnownCaller *each = caller; each < recorder->callers + MAX_KNOWN_CALLERS; each++) {
    if (strcmp(each->connection.text, connection.text) == 0)
      return each->seen_at = ++recorder->sightings, each;
    if (each->seen_at < caller->seen_at) caller = each;
  }
  json_object_put(caller->about);
  *caller = (KnownCaller){connection, .seen_at = ++recorder->sightings};
  return caller;
}

/* ---- Verdicts ---- */

static Digest digest_asked(const Wire__ClientRequest *request) {
  Hash hash;
  hash_begin(&hash);
  hash_add_count(&hash, request->only_scores + 2 * request->has_design + 4 * request->has_own_code +
                            8 * request->only_describes);
  hash_add_count(&hash, request->n_options);
  for (size_t i = 0; i < request->n_options; i++) {
    hash_add_text(&hash, request->options[i]->name);
    hash_add_count(&hash, request->options[i]->value.len);
    hash_add(&hash, request->options[i]->value.data, request->options[i]->value.len);
  }
  for (size_t i = 0; i < request->n_stages; i++) hash_add_text(&hash, request->stages[i]);
  if (request->n_stages > 0) hash_add_text(&hash, request->batch);
  return hash_finish(&hash);
}

/* A request whose flags the site cannot take has no digest, and no words but those flags. */
static json_object *describe(JobCache *jobs, const Wire__ClientRequest *request,
                             JobDigests *digests, Error *error) {
  json_object *about = json_object_new_object();
  SiteJob job = {0};
  Error cause = {0};
  bool ok = job_words_attach_flags(request, about, error);
  if (ok && settings_merge(jobs->policy, request, &job, &cause)) {
    *digests = job.digests;
    pthread_mutex_lock(&jobs->lock);
    ok = json_attach_text(about, "job", job.digests.whole.text, error) &&
         job_words_attach(jobs->policy, &job, request, jobs->offers.columns, about, error);
    pthread_mutex_unlock(&jobs->lock);
  }
  settings_destroy(&job);
  if (cause.status == HANSA_NO_MEMORY) *error = cause, ok = false;
  if (!ok) return json_object_put(about), NULL;
  site_log(jobs->policy->serve, "job %s: %s %s%s", json_member_text(about, "job"),
           json_member_text(about, "command"), json_member_text(about, "flags"),
           request->has_own_code ? ", with code of the caller's own" : "");
  return about;
}

/* Copies, since json-c does not count references safely across threads. */
static bool attach_about(json_object *object, json_object *about, Error *error) {
  for (struct lh_entry *each = json_first_member(about); each != NULL; each = each->next) {
    json_object *copy = NULL;
    json_object_deep_copy((json_object *)each->v, &copy, NULL);
    if (json_attach(object, each->k, copy, error) == NULL) return false;
  }
  return json_attach_text(object, "who", who_calls(), error);
}

static bool log_verdict(const Policy *policy, const KnownCaller *caller, const char *verdict,
                        const char *reason, Error *error) {
  json_object *entry = audit_log_begin("request", error);
  return audit_log_add(policy->state, entry,
                       entry != NULL && json_attach_text(entry, "verdict", verdict, error) &&
                           (reason == NULL || json_attach_text(entry, "reason", reason, error)) &&
                           attach_about(entry, caller->about, error),
                       error);
}

static bool file_request(const Policy *policy, const KnownCaller *caller,
                         const Wire__ClientRequest *asked, const char *reason, Error *error) {
  Digest job = caller->digests.whole;
  bool is_new = requests_find(policy->state, &job) == DECISION_NONE;
  json_object *request = json_object_new_object();
  bool ok =
      !is_new ||
      (json_attach_text(request, "time", clock_stamp(time(NULL)).text, error) &&
       attach_about(request, caller->about, error) &&
       json_attach_text(request, "reason", reason, error) &&
       (asked->n_stages == 0 || shown_code_attach(policy->serve->types, asked, request, error)) &&
       requests_add(policy->state, &job, request, error));
  json_object_put(request);
  if (ok) current.awaited = job;
  if (ok && is_new)
    site_log(policy->serve, "request %.*s waits for you; `hansa site requests --state %s` shows it",
             REQUEST_ID_LENGTH, job.text, policy->state);
  return ok;
}

/* The cause may name a path, and is for the owner. */
static bool fail_to_record(const Policy *policy, const Error *cause, Error *error) {
  site_log(policy->serve, "failed: %s", cause->message);
  error_set_code(error, CODE_DENIED, "this site cannot write its log, so it gives nothing");
  return fail_hint(error, "tell the site's owner, whose disk may be full");
}

static bool note_refusal(const Policy *policy, KnownCaller *caller,
                         const Wire__ClientRequest *request, Error *refusal, Error *error) {
  Error cause = {0};
  if (error_code(refusal) == CODE_UNAPPROVED &&
      !file_request(policy, caller, request, refusal->message, &cause)) {
    if (error_code(&cause) != CODE_DENIED) return *error = cause, false;
    *refusal = cause;
  }
  Code code = error_code(refusal);
  caller->is_accepted = false;
  return log_verdict(policy, caller,
                     code == CODE_UNAPPROVED ? "waiting"
                     : code == CODE_DENIED   ? "refused"
                                             : "failed",
                     refusal->message, error);
}

bool recorder_note_verdict(Recorder *recorder, const Wire__ClientRequest *request, bool is_accepted,
                           Error *error) {
  const Policy *policy = recorder->jobs->policy;
  Digest asked = digest_asked(request);
  Error cause = {0};
  current.has_verdict = !is_accepted;
  pthread_mutex_lock(&recorder->lock);
  KnownCaller *caller = find_caller(recorder);
  /* What an owner is asked must have the columns as they are now. */
  if (caller->about == NULL || !is_accepted || strcmp(caller->request.text, asked.text) != 0) {
    json_object_put(caller->about);
    *caller = (KnownCaller){caller->connection, caller->seen_at, .request = asked};
    caller->about = describe(recorder->jobs, request, &caller->digests, &cause);
  }
  bool ok = caller->about != NULL;
  if (ok && !is_accepted)
    ok = note_refusal(policy, caller, request, error, &cause);
  else if (ok && !caller->is_accepted)
    ok = caller->is_accepted = log_verdict(policy, caller, "accepted", NULL, &cause);
  pthread_mutex_unlock(&recorder->lock);
  return ok ? is_accepted : fail_to_record(policy, &cause, error);
}

Digest recorder_end_call(Recorder *recorder, const Reply *reply) {
  if (reply->code == CODE_DENIED && !current.has_verdict) {
    Label reason;
    snprintf(reason.text, sizeof reason.text, "%.*s", (int)strcspn(reply->detail, "\n"),
             reply->detail);
    pthread_mutex_lock(&recorder->lock);
    log_verdict(recorder->jobs->policy, find_caller(recorder), "refused", reason.text, &(Error){0});
    pthread_mutex_unlock(&recorder->lock);
  }
  current.incoming = NULL;
  return reply->code == CODE_UNAPPROVED ? current.awaited : (Digest){0};
}

/* ---- What leaves ---- */

/* UNKNOWN if the type does not tell. */
static int64_t count_numbers(const Type *type) {
  if (type->kind == TYPE_FEDERATED) return count_numbers(type->member);
  if (type->kind == TYPE_TENSOR)
    return type_is_fixed(type) ? (int64_t)shape_elements(&type->shape) : UNKNOWN;
  int64_t total = type->kind == TYPE_STRUCT ? 0 : UNKNOWN;
  for (size_t i = 0; total != UNKNOWN && i < type->count; i++) {
    int64_t count = count_numbers(type->fields[i].type);
    total = count != UNKNOWN ? total + count : UNKNOWN;
  }
  return total;
}

static bool attach_contents(json_object *entry, const Release *release, Error *error) {
  int64_t count = release->type != NULL ? count_numbers(release->type) : UNKNOWN;
  return json_attach_text(entry, "what", release->type != NULL ? "sums" : "columns", error) &&
         (release->type == NULL ||
          (json_attach_text(entry, "type", type_label(release->type).text, error) &&
           json_attach_flag(entry, "masked", release->is_masked, error))) &&
         (count == UNKNOWN ||
          json_attach(entry, "numbers", json_object_new_int64(count), error) != NULL) &&
         json_attach(entry, "bytes", json_object_new_uint64(release->bytes.length), error) !=
             NULL &&
         json_attach_text(entry, "digest",
                          digest_bytes(release->bytes.bytes, release->bytes.length).text, error);
}

static bool attach_spending(Recorder *recorder, json_object *entry, Error *error) {
  size_t charged = recorder->budget->charged_calls;
  double epsilon;
  if (atomic_exchange(&recorder->charged_calls, charged) == charged) return true;
  return site_budget_spent(recorder->budget, &epsilon, error) &&
         json_attach_number(entry, "epsilon_spent", epsilon, error);
}

bool recorder_note_release(Recorder *recorder, const Release *release, Error *error) {
  const Policy *policy = recorder->jobs->policy;
  JobDigests job = stages_job(release->permit);
  pthread_mutex_lock(&recorder->lock);
  if (job.whole.text[0] == '\0') job = find_caller(recorder)->digests;
  pthread_mutex_unlock(&recorder->lock);
  /* An owner may deny a job while it runs. */
  if (policy_decision(policy, &job) == DECISION_DENIED)
    return fail_code(error, CODE_DENIED, "the site's owner has denied this job");
  Error cause = {0};
  json_object *entry = audit_log_begin("release", &cause);
  return audit_log_add(policy->state, entry,
                       entry != NULL && json_attach_text(entry, "job", job.whole.text, &cause) &&
                           json_attach_text(entry, "who", who_calls(), &cause) &&
                           attach_contents(entry, release, &cause) &&
                           attach_spending(recorder, entry, &cause),
                       &cause) ||
         fail_to_record(policy, &cause, error);
}
