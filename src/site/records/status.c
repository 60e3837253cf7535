#include "site/records/status.h"

#include <fcntl.h>
#include <math.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "data/cells/spellings.h"
#include "privacy/ledger.h"
#include "site/records/audit_log.h"
#include "site/state.h"

#define RUNNING_FILE "running"

enum { FORMAT_VERSION = 1 };

static bool attach_names(json_object *object, const char *key, Names names, Error *error) {
  return json_attach_texts(object, key, names.items, names.count, error);
}

static bool describe(const Policy *policy, const Offers *offers, json_object *object,
                     Error *error) {
  const SiteOptions *own = policy->own;
  return json_attach_text(object, "site", policy->name, error) &&
         json_attach_text(object, "release", HANSA_VERSION, error) &&
         attach_names(object, "data", own->data.paths, error) &&
         json_attach(object, "rows", json_object_new_uint64(offers->row_count), error) != NULL &&
         attach_names(object, "offered", offers->columns, error) &&
         attach_names(object, "kept", offers->kept, error) &&
         attach_names(object, "offered_filters", own->offered_filters, error) &&
         attach_names(object, "allowed", own->allowed, error) &&
         json_attach(object, "min_rows", json_object_new_uint64(policy->min_rows), error) != NULL &&
         json_attach_flag(object, "requires_masks", policy_demands_masks(policy), error) &&
         json_attach_flag(object, "approves_each", own->approves_each, error) &&
         json_attach_number(object, "delta", own->privacy.delta, error) &&
         (!own->has_budget || json_attach_number(object, "max_epsilon", own->max_epsilon, error));
}

static bool offers_more(const char *path, const Offers *offers) {
  json_object *before = json_read_versioned(path, FORMAT_VERSION, &(Error){0}),
              *offered = json_object_object_get(before, "offered");
  size_t known = 0;
  for (size_t i = 0; i < json_count(offered); i++) {
    const char *name = json_object_get_string(json_item(offered, i));
    known += name != NULL && names_hold(offers->columns, name);
  }
  json_object_put(before);
  return known < offers->columns.count;
}

/* `damage` is that of the log, or empty. An entry keeps it plain, even if the log starts afresh. */
static bool save(const Policy *policy, const Offers *offers, const char *event, const char *damage,
                 Error *error) {
  Path path = file_path(policy->state, STATUS_FILE);
  json_object *status = json_new_versioned(FORMAT_VERSION, error),
              *entry = audit_log_begin(event, error),
              *outdated = json_attach(entry, "outdated", json_object_new_array(), error);
  bool ok =
      audit_log_add(policy->state, entry,
                    outdated != NULL && describe(policy, offers, entry, error) &&
                        (damage[0] == '\0' || json_attach_text(entry, "damage", damage, error)) &&
                        (!offers_more(path.text, offers) ||
                         requests_drop_outdated(policy->state, outdated, error)),
                    error) &&
      describe(policy, offers, status, error) && json_write_file(path.text, status, error);
  json_object_put(status);
  return ok;
}

/* The site goes on, since new entries leave the damage as plain as it is. */
static bool start(const Policy *policy, const Offers *offers, Error *error) {
  LogReading reading = {0};
  if (!audit_log_read(policy->state, &reading, error)) return false;
  if (reading.damage[0] != '\0')
    job_say(policy->serve, HANSA_EVENT_WARNING, "the log in '%s' is damaged: %s", policy->state,
            reading.damage);
  return save(policy, offers, "start", reading.damage, error);
}

int site_status_begin(const Policy *policy, const Offers *offers, Error *error) {
  Path path = file_path(policy->state, RUNNING_FILE);
  int file = open(path.text, O_RDONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (((file >= 0 && flock(file, LOCK_SH) == 0) || fail_file("lock", path.text, error)) &&
      start(policy, offers, error))
    return file;
  if (file >= 0) close(file);
  return -1;
}

bool site_status_update(const Policy *policy, const Offers *offers, Error *error) {
  return save(policy, offers, "data", "", error);
}

static bool is_running(const char *state) {
  int file = open(file_path(state, RUNNING_FILE).text, O_RDONLY | O_CLOEXEC);
  bool is_locked = file >= 0 && flock(file, LOCK_EX | LOCK_NB) != 0;
  if (file >= 0) close(file);
  return is_locked;
}

static bool attach_budget(const char *state, json_object *status, Error *error) {
  Path path = file_path(state, SITE_LEDGER_FILE);
  Ledger ledger = {0};
  double spent = 0, most = json_member_number(status, "max_epsilon");
  bool ok = access(path.text, F_OK) != 0 ||
            (ledger_read(&ledger, path.text, EXAMPLE_NEIGHBOURS, error) &&
             accountant_epsilon(ACCOUNTANT_PLD, &ledger.charges,
                                json_member_number(status, "delta") - ledger.delta, &spent, error));
  ledger_close(&ledger);
  return ok && json_attach_number(status, "epsilon_spent", spent, error) &&
         (isnan(most) || json_attach_number(status, "epsilon_left", fmax(most - spent, 0), error));
}

json_object *site_status_read(const char *state, Error *error) {
  Path path = file_path(state, STATUS_FILE);
  if (access(path.text, F_OK) != 0) {
    error_set(error, HANSA_DATA_ERROR, "'%s' is not the state of a site that you can read", state);
    error_set_hint(error, "give the --state folder of `hansa serve`, once that has started, and "
                          "run this as the same user");
    return NULL;
  }
  json_object *status = json_read_versioned(path.text, FORMAT_VERSION, error);
  if (status != NULL) json_object_object_del(status, "format_version");
  if (status != NULL && json_attach_flag(status, "running", is_running(state), error) &&
      attach_budget(state, status, error))
    return status;
  json_object_put(status);
  return NULL;
}
