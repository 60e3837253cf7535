#include "site/settings.h"

#include <stdlib.h>
#include <string.h>

#include "clients/client_request.h"

enum { JOB_GROUPS = TRAIN_GROUPS | GROUP_ANALYZE };

static bool read_setting(const Policy *policy, const Wire__Setting *setting, Options *asked,
                         Error *error) {
  OptionId id = option_named(JOB_GROUPS, setting->name);
  if (id == OPTION_COUNT) {
    error_set_code(error, CODE_UNIMPLEMENTED, "this Hansa has no option '%.100s'", setting->name);
    return fail_hint(error, "leave it out, or use one release of Hansa everywhere");
  }
  String given = bytes_of(setting->value);
  char *value = memory_copy_text(given.bytes, given.length, error);
  bool ok = value != NULL && options_set(asked, setting->name, value, error);
  memory_free(value);
  if (!ok || policy->name == NULL || option_is_of_job(asked, id)) return ok;
  error_set_code(error, CODE_DENIED, "a site takes no --%s like that from its coordinator",
                 setting->name);
  return fail_hint(error, "a site opens no path that a caller names; leave it out");
}

static bool is_already_so(const Policy *policy, OptionId id, const char *value) {
  if (id == OPTION_TEST_FRACTION && policy_has_budget(policy)) return strtod(value, NULL) == 0;
  Names values = option_list(policy->serve->options, id);
  for (size_t i = 0; i < values.count; i++)
    if (option_info(id)->kind == HANSA_OPTION_NUMBER
            ? strtod(values.items[i], NULL) == strtod(value, NULL)
            : strcmp(values.items[i], value) == 0)
      return true;
  return false;
}

/* Spaces do not count. */
static bool is_offered(const Policy *policy, const char *filter) {
  Names offered = option_list(policy->serve->options, OPTION_OFFER_WHERE);
  for (size_t i = 0; i < offered.count; i++) {
    const char *a = offered.items[i], *b = filter;
    size_t first = strcspn(a, "!=<>"), second = strcspn(b, "!=<>");
    size_t first_value = first + strspn(a + first, "!=<>"),
           second_value = second + strspn(b + second, "!=<>");
    if (first_value - first != second_value - second ||
        strncmp(a + first, b + second, first_value - first) != 0 ||
        strcmp(a + first_value + strspn(a + first_value, " "),
               b + second_value + strspn(b + second_value, " ")) != 0)
      continue;
    while (first > 0 && a[first - 1] == ' ') first--;
    while (second > 0 && b[second - 1] == ' ') second--;
    if (first == second && strncmp(a, b, first) == 0) return true;
  }
  return false;
}

/* A coordinator's filters and drops narrow the site's own. Otherwise the site's word stands. */
static bool check_setting(const Policy *policy, OptionId id, Error *error) {
  const Options *own = policy->serve->options;
  Reach reach = option_reach(id);
  bool is_strict =
      policy_has_budget(policy) || (policy->min_rows == 0 && option_given(own, OPTION_ALLOW));
  bool is_settled = option_in(id, GROUP_DATA | GROUP_EXAMPLES) && option_given(own, id) &&
                    id != OPTION_WHERE && id != OPTION_DROP;
  if (!is_settled && (reach == REACH_FREE || (reach == REACH_ROWS && !is_strict))) return true;
  error_set_code(error, CODE_DENIED,
                 is_settled ? "this site has a --%s of its own, which differs"
                            : "only this site may give itself --%s",
                 option_info(id)->name);
  return fail_hint(error, "leave it out here, or start the site with the same");
}

static bool take_own(const Options *own, Options *options, Error *error) {
  for (OptionId id = 0; id < OPTION_COUNT; id++)
    for (size_t i = 0; (id == OPTION_SITE_DATA || id == OPTION_SCHEMA ||
                        option_in(id, GROUP_DATA | GROUP_EXAMPLES)) &&
                       i < own->values[id].count;
         i++)
      if (!options_set(options, option_info(id)->name, own->values[id].items[i], error))
        return false;
  return true;
}

static bool take_asked(const Policy *policy, SiteJob *job, Error *error) {
  Options *options = &job->options;
  Names filters = option_list(&job->asked, OPTION_WHERE);
  job->own_filter_count = options->values[OPTION_WHERE].count;
  for (size_t i = 0; i < filters.count; i++)
    if (is_offered(policy, filters.items[i]) &&
        !options_set(options, "where", filters.items[i], error))
      return false;
  job->free_filter_count = options->values[OPTION_WHERE].count;
  for (OptionId id = 0; id < OPTION_COUNT; id++)
    for (size_t i = 0; i < job->asked.values[id].count; i++) {
      const char *value = job->asked.values[id].items[i];
      if (!is_already_so(policy, id, value) && !(id == OPTION_WHERE && is_offered(policy, value)) &&
          !(check_setting(policy, id, error) &&
            options_set(options, option_info(id)->name, value, error)))
        return false;
    }
  return true;
}

bool settings_merge(const Policy *policy, const Wire__ClientRequest *request, SiteJob *job,
                    Error *error) {
  const Options *own = policy->serve->options;
  Options *options = &job->options;
  job->asked.groups = options->groups = JOB_GROUPS;
  options->attachments = own->attachments;
  for (size_t i = 0; i < request->n_options; i++)
    if (!read_setting(policy, request->options[i], policy->name != NULL ? &job->asked : options,
                      error))
      return false;
  if (policy->name == NULL) return true;
  job->digest = client_request_job_digest(request, &job->asked);
  /* With a budget, each row comes once and moves no other, as the accounting assumes. */
  return take_own(own, options, error) && take_asked(policy, job, error) &&
         (!request->regresses || options_set(options, "task", "regression", error)) &&
         (!policy_has_budget(policy) || (options_set(options, "privacy-unit", "example", error) &&
                                         options_set(options, "test-fraction", "0", error)));
}
