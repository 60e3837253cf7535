#include "site/settings.h"

#include <stdlib.h>
#include <string.h>

#include "clients/client_request.h"
#include "data/cells/unicode.h"
#include "data/public_schema.h"
#include "programs/preferences.h"

static const RequestPart job_request_parts[] = {TRAIN_REQUEST_PARTS,
                                                {&query_name_options, offsetof(JobRequest, query)},
                                                {&query_options, offsetof(JobRequest, query)},
                                                {&regression_options, offsetof(JobRequest, fit)},
                                                {&fit_options, offsetof(JobRequest, fit)},
                                                {0}};

static bool read_setting(const Policy *policy, const Wire__Setting *setting, Flags *asked,
                         Error *error) {
  const Option *option = option_named(job_request_parts, setting->name);
  if (option == NULL) {
    error_set_code(error, CODE_UNIMPLEMENTED, "this Hansa has no option '%.100s'", setting->name);
    return fail_hint(error, "leave it out, or use one release of Hansa everywhere");
  }
  String given = bytes_of(setting->value);
  char *value = memory_copy_text(given.bytes, given.length, error);
  bool ok = value != NULL && flags_set(asked, setting->name, value, error),
       is_of_job = ok && flag_is_of_job(&(Flag){option, .values.items = &value}, NULL);
  memory_free(value);
  if (!ok || policy->name == NULL || is_of_job) return ok;
  error_set_code(error, CODE_DENIED, "a site takes no --%s like that from its coordinator",
                 setting->name);
  return fail_hint(error, "a site opens no path that a caller names; leave it out");
}

static bool is_named(const Option *option, const char *name) {
  return strcmp(option->info.name, name) == 0;
}

static bool is_already_so(const Policy *policy, const Option *option, const char *value) {
  if (is_named(option, "test-fraction") && policy_has_budget(policy))
    return strtod(value, NULL) == 0;
  Names values =
      option_is_of_data(option) ? flags_values(policy->own->flags, option->info.name) : (Names){0};
  for (size_t i = 0; i < values.count; i++)
    if (option_values_agree(option, values.items[i], value)) return true;
  return false;
}

bool settings_offer_filter(const Policy *policy, const char *filter) {
  Names offered = policy->own->offered_filters;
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

/* A column's own name may have a sign of comparison in it. */
const char *settings_filter_column(const char *filter, Names columns) {
  filter += strspn(filter, " ");
  for (const char *sign = filter; (sign = strpbrk(sign, "!=<>")) != NULL; sign++) {
    int length = (int)(sign - filter);
    while (length > 0 && filter[length - 1] == ' ') length--;
    Label name;
    snprintf(name.text, sizeof name.text, "%.*s", length, filter);
    for (size_t i = 0; i < columns.count; i++)
      if (unicode_differ_at_most_in_case(name.text, columns.items[i])) return columns.items[i];
  }
  return NULL;
}

/* A coordinator's filters and drops narrow the site's own. Otherwise the site's word stands. */
static bool check_setting(const Policy *policy, const Option *option, Error *error) {
  bool is_strict =
      policy_has_budget(policy) || (policy->min_rows == 0 && policy->own->allowed.count > 0);
  bool is_settled = option_is_of_data(option) &&
                    flags_values(policy->own->flags, option->info.name).count > 0 &&
                    !is_named(option, "where") && !is_named(option, "drop");
  if (!is_settled && (option->reach == REACH_FREE || (option->reach == REACH_ROWS && !is_strict)))
    return true;
  error_set_code(error, CODE_DENIED,
                 is_settled ? "this site has a --%s of its own, which differs"
                            : "only this site may give itself --%s",
                 option->info.name);
  if (is_settled && is_named(option, "task"))
    return fail_hint(error, "give the same --task as the site, or start the site without one");
  return fail_hint(error, "leave it out here, or start the site with the same");
}

/* Tokens are only numbers, so rows from another tokenizer would train without a fault. */
static bool check_tokens(const Policy *policy, const Flags *asked, Error *error) {
  const char *own = policy->own->data.tokens;
  Names given = flags_values(asked, "tokens");
  if (given.count == 0 || (own != NULL && strcmp(own, given.items[0]) == 0)) return true;
  error_set_code(error, CODE_DENIED, "the job is for %.100s, and this site has %.100s",
                 given.items[0], own != NULL ? own : "rows that name no tokenizer");
  return fail_hint(error,
                   "give the coordinator and every site the same tokenizer and sequence length");
}

static bool take_own(const Flags *own, Flags *flags, Error *error) {
  for (size_t i = 0; i < own->given.count; i++) {
    const Flag *flag = &own->given.items[i];
    bool is_of_data = option_is_of_data(flag->option) || is_named(flag->option, "data") ||
                      is_named(flag->option, "schema");
    for (size_t j = 0; is_of_data && j < flag->values.count; j++)
      if (!flags_set(flags, flag->option->info.name, flag->values.items[j], error)) return false;
  }
  return true;
}

static bool take_asked(const Policy *policy, SiteJob *job, Error *error) {
  Flags *flags = &job->flags;
  Names filters = flags_values(&job->asked_flags, "where");
  job->own_filter_count = flags_values(flags, "where").count;
  for (size_t i = 0; i < filters.count; i++)
    if (settings_offer_filter(policy, filters.items[i]) &&
        !flags_set(flags, "where", filters.items[i], error))
      return false;
  job->free_filter_count = flags_values(flags, "where").count;
  for (size_t i = 0; i < job->asked_flags.given.count; i++) {
    const Flag *flag = &job->asked_flags.given.items[i];
    for (size_t j = 0; j < flag->values.count; j++) {
      const char *value = flag->values.items[j];
      if (!is_already_so(policy, flag->option, value) &&
          !(is_named(flag->option, "where") && settings_offer_filter(policy, value)) &&
          !(check_setting(policy, flag->option, error) &&
            flags_set(flags, flag->option->info.name, value, error)))
        return false;
    }
  }
  return true;
}

/* With a budget, each row comes once and moves no other, as the accounting assumes. */
static bool merge(const Policy *policy, SiteJob *job, Error *error) {
  return check_tokens(policy, &job->asked_flags, error) &&
         take_own(policy->own->flags, &job->flags, error) && take_asked(policy, job, error) &&
         (!policy_has_budget(policy) || (flags_set(&job->flags, "privacy-unit", "example", error) &&
                                         flags_set(&job->flags, "test-fraction", "0", error)));
}

static bool find_typed_digest(const Policy *policy, const Wire__ClientRequest *request,
                              SiteJob *job, Error *error) {
  const Parts *parts = &job->asked.train.program.parts;
  Label usual;
  if (policy->min_rows == 0 || request->has_own_code || !flags_use(&job->asked_flags, "algorithm"))
    return true;
  if (!preferences_find_algorithm(policy->serve->types, parts, &usual, error)) return false;
  if (strcmp(usual.text, parts->names[PART_ALGORITHM]) == 0)
    job->digests.as_typed =
        client_request_job_digest(request, &job->asked_flags, NULL, "algorithm");
  return true;
}

bool settings_merge(const Policy *policy, const Wire__ClientRequest *request, SiteJob *job,
                    Error *error) {
  job->asked_flags.request = job->flags.request = job_request_parts;
  bool is_site = policy->name != NULL;
  for (size_t i = 0; i < request->n_options; i++)
    if (!read_setting(policy, request->options[i], is_site ? &job->asked_flags : &job->flags,
                      error))
      return false;
  if (is_site && !merge(policy, job, error)) return false;
  job->digests.whole = client_request_job_digest(request, &job->asked_flags, NULL, "");
  train_request_parse(&job->asked_flags, policy->serve, &job->asked.train);
  train_request_parse(&job->flags, policy->serve, &job->merged.train);
  /* With any schema, the site reads its rows by no description of the caller's. */
  if (is_site && policy_has_budget(policy) && policy->own->data.schema == NULL)
    job->merged.train.data.schema = public_schema_empty;
  return task_read(&job->task, policy->serve->types, &job->merged.train.program.parts, error) &&
         find_typed_digest(policy, request, job, error);
}

void settings_destroy(SiteJob *job) {
  arena_destroy(&job->task.arena);
  flags_destroy(&job->asked_flags);
  flags_destroy(&job->flags);
}
