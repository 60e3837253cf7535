/* `hansa site` has the commands of a site's owner. They work on the site's state folder, whether or
 * not the site is running, and a running site heeds them at once. */
#include "base/clock.h"
#include "base/process.h"
#include "commands/command.h"
#include "render/page.h"
#include "render/site_records.h"
#include "site/joining/peers.h"
#include "site/records/audit_log.h"
#include "site/records/status.h"

typedef enum { STATUS, CONFIRM, REQUESTS, APPROVE, DENY, LOG, REPORT } Action;

typedef struct {
  Action action;
  Names words;
  const char *state, *output;
  bool lists_all;
} SiteRequest;

static const Option owner_options_list[] = {
    {TEXT("action", "status|confirm|requests|approve|deny|log|report", NULL), REQUIRED,
     FIELD(SiteRequest, action),
     ARGUMENT(
         "show the connection, columns and budget; accept the roster; show the jobs that wait; "
         "decide on some; show and check the log; or write all that as a page")},
    {TEXTS("id", "ID"), FIELD(SiteRequest, words),
     ARGUMENT("the roster's code, as the other owners have it; or the ids of requests")},
    {TEXT("state", "DIR", NULL), REQUIRED, FIELD(SiteRequest, state), READS(A_STATE_FOLDER),
     HELP("Site", "the folder that `hansa serve` was given")},
    {FLAG("all"), FIELD(SiteRequest, lists_all),
     HELP("Site", "with `requests`, show those that are decided too")},
};
static const OptionGroup owner_options = {owner_options_list, COUNT_OF(owner_options_list)};

static const RequestPart request_parts[] = {
    {&owner_options, 0}, {&output_options, offsetof(SiteRequest, output)}, {0}};

typedef struct {
  Job *job;
  SiteRequest request;
  json_object *status, *requests;
  Document document;
  LeftSums sums;
} Owner;

static bool is_waiting(const json_object *request) {
  return strcmp(json_member_text(request, "decision"), decision_name(DECISION_WAITING)) == 0;
}

static bool read_state(Owner *owner, Error *error) {
  const char *state = owner->request.state;
  if ((owner->status = site_status_read(state, error)) == NULL ||
      (owner->requests = requests_list(state, "", error)) == NULL)
    return false;
  size_t waiting = 0;
  for (size_t i = 0; i < json_count(owner->requests); i++)
    waiting += is_waiting(json_item(owner->requests, i));
  return membership_attach_status(state, owner->status, error) &&
         peers_attach_status(state, owner->status, error) &&
         json_attach(owner->status, "waiting", json_object_new_uint64(waiting), error) != NULL;
}

static bool show_status(Owner *owner, Error *error) {
  site_status_draw(owner->status, &owner->document);
  return job_result(owner->job, &owner->document.text, owner->status, error);
}

/* ---- Deciding. The log has a decision before it takes effect. ---- */

static json_object *begin_entry(const char *event, Error *error) {
  json_object *entry = audit_log_begin(event, error);
  if (json_attach_text(entry, "user", process_user_name().text, error)) return entry;
  json_object_put(entry);
  return NULL;
}

static bool confirm(Owner *owner, Error *error) {
  const char *state = owner->request.state, *code = json_member_text(owner->status, "roster_code");
  Text typed = {0};
  for (size_t i = 0; i < owner->request.words.count; i++)
    text_add(&typed, "%s", owner->request.words.items[i]);
  char *whole = text_finish(&typed, error);
  bool matches = whole != NULL && peers_check_code(owner->status, whole, error);
  memory_free(whole);
  json_object *roster = json_object_object_get(owner->status, "roster"),
              *entry = matches ? begin_entry("confirm", error) : NULL;
  if (!audit_log_add(state, entry,
                     entry != NULL && json_attach_text(entry, "roster_code", code, error) &&
                         json_attach(entry, "roster", json_object_get(roster), error) != NULL,
                     error) ||
      !peers_confirm(state, code, error) ||
      !json_attach_flag(owner->status, "confirmed", true, error))
    return false;
  text_add(&owner->document.text,
           "This site will take part in masked sums with these %zu sites:", json_count(roster));
  for (size_t i = 0; i < json_count(roster); i++)
    text_add(&owner->document.text, "\n  %s", json_member_text(json_item(roster, i), "name"));
  if (json_member_number(owner->status, "invited") > 0)
    job_say(owner->job, HANSA_EVENT_WARNING,
            "more sites are invited, and you will need to confirm again when one joins");
  return job_result(owner->job, &owner->document.text, owner->status, error);
}

static bool attach_id(json_object *request, Error *error) {
  char id[REQUEST_ID_LENGTH + 1];
  snprintf(id, sizeof id, "%s", json_member_text(request, "job"));
  return json_attach_text(request, "id", id, error);
}

static bool decide_on(Owner *owner, json_object *request, Error *error) {
  const char *state = owner->request.state;
  Decision decision = owner->request.action == APPROVE ? DECISION_APPROVED : DECISION_DENIED;
  json_object *entry = begin_entry("decision", error);
  if (!audit_log_add(state, entry,
                     entry != NULL &&
                         json_attach_text(entry, "job", json_member_text(request, "job"), error) &&
                         json_attach_text(entry, "decision", decision_name(decision), error),
                     error) ||
      !requests_decide(state, request, decision, error) || !attach_id(request, error))
    return false;
  text_add(&owner->document.text, "Request %s is %s.", json_member_text(request, "id"),
           decision_name(decision));
  return job_result(owner->job, &owner->document.text, request, error);
}

static bool show_request(Owner *owner, json_object *request, Error *error) {
  site_request_draw(request, owner->request.words.count > 0, &owner->document);
  text_add(&owner->document.text, "\n");
  return attach_id(request, error) && job_result(owner->job, &owner->document.text, request, error);
}

/* One wrong id leaves them all as they were. */
static bool act_on_ids(Owner *owner, bool (*act)(Owner *, json_object *, Error *), Error *error) {
  json_object *picked = json_object_new_array();
  bool ok = true;
  for (size_t i = 0; ok && i < owner->request.words.count; i++) {
    json_object *request =
        requests_pick(owner->request.state, owner->request.words.items[i], error);
    ok = request != NULL && json_attach(picked, NULL, request, error) != NULL;
  }
  for (size_t i = 0; ok && i < json_count(picked); i++)
    ok = act(owner, json_item(picked, i), error);
  json_object_put(picked);
  return ok;
}

static bool decide(Owner *owner, Error *error) { return act_on_ids(owner, decide_on, error); }

static bool show_requests(Owner *owner, Error *error) {
  if (owner->request.words.count > 0) return act_on_ids(owner, show_request, error);
  for (size_t i = 0; i < json_count(owner->requests); i++) {
    json_object *request = json_item(owner->requests, i);
    if ((owner->request.lists_all || is_waiting(request)) && !show_request(owner, request, error))
      return false;
  }
  job_say(
      owner->job, HANSA_EVENT_NOTE,
      json_member_number(owner->status, "waiting") == 0
          ? "No request is waiting."
          : "Answer with `hansa site approve ID` or `hansa site deny ID`. An approved job may be "
            "sent again, and for any number of rounds. It is free of the limits on filters, "
            "code, a model's size and weak noise, but gets no other column.");
  return true;
}

/* ---- The log ---- */

static bool show_entry(void *state, json_object *entry, Error *error) {
  Owner *owner = state;
  site_entry_draw(entry, &owner->sums, &owner->document);
  return owner->document.is_page || (entry == NULL && owner->document.text.count == 0) ||
         job_result(owner->job, &owner->document.text, entry, error);
}

static bool check_whole(const Owner *owner, const LogReading *reading, Error *error) {
  if (reading->damage[0] == '\0') return true;
  error_set(error, HANSA_DATA_ERROR, "the log in '%s' is damaged: %s", owner->request.state,
            reading->damage);
  return fail_hint(error,
                   "compare " AUDIT_LOG_FILE " with a backup; the site goes on adding to it");
}

static bool show_log(Owner *owner, Error *error) {
  LogReading reading = {show_entry, .state = owner};
  if (!audit_log_read(owner->request.state, &reading, error) || !show_entry(owner, NULL, error) ||
      !check_whole(owner, &reading, error))
    return false;
  job_say(owner->job, HANSA_EVENT_NOTE,
          "The log is whole. It has %zu entries, and the last has the digest %s.", reading.count,
          reading.head.text);
  return true;
}

static void add_verdict_on_log(Text *page, const LogReading *reading) {
  if (reading->damage[0] != '\0') {
    text_add(page, "<aside><p><b>The log is damaged: ");
    page_add_text(page, reading->damage);
    text_add(page, ".</b> What follows may be false or incomplete.</p></aside>\n");
    return;
  }
  text_add(page,
           "<p>The log is whole: each of its %zu entries follows from the one before. The last has "
           "the digest <code>%s</code>. Keep this page: whoever can write to the site's folder "
           "could rewrite all of the log, but a later log that lacks this digest would show that."
           "</p>\n",
           reading->count, reading->head.text);
}

static bool write_report(Owner *owner, Error *error) {
  Document page = {.is_page = true};
  Label title;
  snprintf(title.text, sizeof title.text, "What has left the site %s",
           json_member_text(owner->status, "site"));
  page_begin(&page.text, title.text);
  text_add(
      &page.text,
      "<p>Written at %s. A site holds a table, and answers <i>jobs</i> from analysts with sums "
      "over its rows. A <i>masked</i> sum can be read only as a total with the other sites' in "
      "the <i>roster</i>. <i>Epsilon</i> measures what jobs with noise can have shown of any "
      "one row, and lower is safer.</p>\n<h2>The site</h2>\n",
      clock_stamp(time(NULL)).text);
  site_status_draw(owner->status, &page);
  text_add(&page.text, "<h2>Jobs that needed the owner's approval</h2>\n%s",
           json_count(owner->requests) == 0 ? "<p>There has been none.</p>\n" : "");
  for (size_t i = 0; i < json_count(owner->requests); i++)
    site_request_draw(json_item(owner->requests, i), true, &page);
  owner->document.is_page = true;
  LogReading reading = {show_entry, .state = owner};
  bool ok = audit_log_read(owner->request.state, &reading, error) && show_entry(owner, NULL, error);
  char *rows = ok ? text_finish(&owner->document.text, error) : NULL;
  text_add(&page.text, "<h2>The log</h2>\n");
  add_verdict_on_log(&page.text, &reading);
  text_add(&page.text, "<table class=\"facts\">\n%s</table>\n", rows != NULL ? rows : "");
  page_end(&page.text);
  ok = rows != NULL && job_output(owner->job, owner->request.output, &page.text, error) &&
       check_whole(owner, &reading, error);
  memory_free(rows);
  memory_free(page.text.items);
  return ok;
}

static bool check_flags(const SiteRequest *request, const char *action, Error *error) {
  bool needs_word =
      request->action == CONFIRM || request->action == APPROVE || request->action == DENY;
  if (needs_word && request->words.count == 0) {
    error_set(error, HANSA_USAGE_ERROR, "`site %s` needs %s", action,
              request->action == CONFIRM ? "the roster's code" : "the id of a request");
    return fail_hint(
        error,
        request->action == CONFIRM
            ? "have another site's owner read you the one that `hansa site status` shows there"
            : "`hansa site requests` gives the id of each");
  }
  if (!needs_word && request->action != REQUESTS && request->words.count > 0)
    return fail(error, HANSA_USAGE_ERROR, "'%s' is one argument too many", request->words.items[0]);
  if ((request->output != NULL) != (request->action == REPORT))
    return fail(error, HANSA_USAGE_ERROR, "`site report` needs -o FILE, and the others take none");
  return !request->lists_all || request->action == REQUESTS ||
         fail(error, HANSA_USAGE_ERROR, "--all has no effect on `site %s`", action);
}

static bool run_site(Job *job, const Flags *flags, Error *error) {
  static bool (*const actions[])(Owner *, Error *) = {
      [STATUS] = show_status, [CONFIRM] = confirm, [REQUESTS] = show_requests, [APPROVE] = decide,
      [DENY] = decide,        [LOG] = show_log,    [REPORT] = write_report};
  Owner owner = {.job = job};
  flags_parse(flags, &owner.request);
  bool ok = check_flags(&owner.request, flags_values(flags, "action").items[0], error) &&
            read_state(&owner, error) && actions[owner.request.action](&owner, error);
  memory_free(owner.document.text.items);
  json_object_put(owner.status);
  json_object_put(owner.requests);
  return ok;
}

const Command site_command = {{"site", "See and approve what leaves a site, as its owner",
                               "hansa site requests --state state",
                               COMMON("state", "all", "output")},
                              request_parts,
                              run_site};
