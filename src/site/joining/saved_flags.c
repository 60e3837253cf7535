#include "site/joining/saved_flags.h"

#include <stdlib.h>
#include <unistd.h>

#include "data/cells/spellings.h"
#include "programs/compilation.h"
#include "site/joining/membership.h"

#define FLAGS_FILE "flags.json"

enum { FORMAT_VERSION = 1 };

/* These add to what they withhold. */
static bool accumulates(const char *name) {
  return strcmp(name, "drop") == 0 || strcmp(name, "where") == 0;
}

static bool is_overruled(const Flags *given, const char *name) {
  static const char *const limits[] = {"min-rows", "offer", "offer-where", "approve-each"};
  for (size_t i = 0; strcmp(name, "trust-coordinator") == 0 && i < COUNT_OF(limits); i++)
    if (flags_use(given, limits[i])) return true;
  return flags_values(given, name).count > 0 && !accumulates(name);
}

bool saved_flags_recall(Job *serve, const char *state, const Flags *given, Flags *flags,
                        Error *error) {
  Path path = membership_path(state, FLAGS_FILE);
  if (!flags_add_all(flags, given, error)) return false;
  if (flags_use(given, "forget-flags") ||
      (!membership_exists(state) && access(path.text, F_OK) != 0))
    return true;
  json_object *saved = json_read_versioned(path.text, FORMAT_VERSION, error);
  Text taken = {0};
  bool ok = saved != NULL || fail_hint(error, "give all the site's flags, and --forget-flags");
  for (struct lh_entry *each = json_first_member(json_object_object_get(saved, "flags"));
       ok && each != NULL; each = each->next) {
    if (is_overruled(given, each->k)) continue;
    for (size_t i = 0; ok && i < json_count(each->v); i++) {
      const char *value = json_object_get_string(json_item(each->v, i));
      if (value == NULL || names_hold(flags_values(given, each->k), value)) continue;
      ok = flags_set(flags, each->k, value, error) || fail_note(error, "in '%s'", path.text);
      text_add(&taken, " --%s=", (const char *)each->k);
      text_add_shell_word(&taken, value);
    }
  }
  if (ok && taken.items != NULL)
    job_say(serve, HANSA_EVENT_NOTE,
            "It keeps these flags from its last start, unless you give --forget-flags:%s",
            taken.items);
  memory_free(taken.items);
  json_object_put(saved);
  return ok;
}

/* A later start may be in another folder. */
static bool attach_value(json_object *values, const Option *option, const char *value,
                         Error *error) {
  char *whole = option->file_use != FILE_NONE || (option->names_part && part_names_file(value))
                    ? realpath(value, NULL)
                    : NULL;
  bool ok = json_attach_text(values, NULL, whole != NULL ? whole : value, error);
  free(whole);
  return ok;
}

bool saved_flags_write(const char *state, const Flags *flags, Error *error) {
  static const char *const of_one_start[] = {"join",   "state",  "data",     "forget-flags",
                                             "engine", "device", "precision"};
  json_object *saved = json_new_versioned(FORMAT_VERSION, error),
              *all = json_attach(saved, "flags", json_object_new_object(), error);
  bool ok = all != NULL;
  for (const Flag *flag = flags->given.items; ok && flag < flags->given.items + flags->given.count;
       flag++) {
    const char *name = flag->option->info.name;
    if (names_hold((Names){of_one_start, COUNT_OF(of_one_start)}, name)) continue;
    json_object *values = json_attach(all, name, json_object_new_array(), error);
    for (size_t i = 0; ok && i < flag->values.count; i++)
      ok = attach_value(values, flag->option, flag->values.items[i], error);
  }
  ok = ok && json_write_file(membership_path(state, FLAGS_FILE).text, saved, error);
  json_object_put(saved);
  return ok;
}
