#include "site/options.h"

#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/file.h"

static const Option approval_options_list[] = {
    {TEXTS("allow", "DIGEST"), FIELD(SiteOptions, allowed),
     HELP("Serving", "approve the job that a refusal or `train --dry-run` names; without "
                     "--data, or with --trust-coordinator, run only these stages")},
};
const OptionGroup approval_options = {approval_options_list, COUNT_OF(approval_options_list)};

static const Option site_options_list[] = {
    {TEXTS("data", "FILE"), FIELD(SiteOptions, data.paths), READS(A_DATA_SET),
     HELP("Site", "this site's rows, which are one client's")},
    {TEXT("name", "NAME", NULL), FIELD(SiteOptions, name),
     HELP("Site", "that client's id (default: the file's name)")},
    {TEXT("state", "DIR", NULL), FIELD(SiteOptions, state), WRITES(A_STATE_FOLDER),
     HELP("Site", "where it keeps its budget and memory (default: ~/.local/state/hansa/NAME)")},
    {INTEGER("min-rows", "10", 1, 1e6), FIELD(SiteOptions, min_rows),
     HELP("Site", "the fewest rows behind anything that leaves")},
    {TEXTS("offer", "COLUMNS"), FIELD(SiteOptions, offered),
     HELP("Site", "the columns that callers may use (default: those that it would train on)")},
    {TEXTS("offer-where", "TEST"), FIELD(SiteOptions, offered_filters),
     HELP("Site", "a filter that callers may use: 'age>=18'")},
    {FLAG("approve-each"), FIELD(SiteOptions, approves_each),
     HELP("Site", "run no job until it is approved, even one that keeps to the rules")},
    {FLAG("trust-coordinator"), FIELD(SiteOptions, trusts_coordinator),
     HELP("Site", "answer anything, even what shows single rows")},
    {FLAG("require-secure-aggregation"), FIELD(SiteOptions, requires_masking),
     HELP("Site", "give out only masked sums, over all the pinned sites")},
    {INTEGER("min-sites", NULL, 2, 1000), FIELD(SiteOptions, least_peers),
     HELP("Site", "give out only masked sums, of at least this many pinned sites")},
    {NUMBER("max-epsilon", 1e6), FIELD(SiteOptions, max_epsilon), GIVEN(SiteOptions, has_budget),
     HELP("Site", "run only what is private for each example, up to this in all")},
};
const OptionGroup site_options = {site_options_list, COUNT_OF(site_options_list)};

static bool needs_data(const Option *option) {
  return option_is_of_data(option) || group_holds(&site_options, option) ||
         group_holds(&schema_options, option) || group_holds(&delta_options, option);
}

bool site_data_is_in_memory(const SiteOptions *options, const Attachments *attachments) {
  Names paths = options->data.paths;
  return paths.count > 0 && attachments_hold(attachments, paths.items[0]) &&
         access(paths.items[0], F_OK) != 0;
}

BatchColumns site_named_arrays(const SiteOptions *options, const Attachments *attachments) {
  if (options->data.paths.count != 1 || options->data.task != NULL) return (BatchColumns){0};
  const char *folder = options->data.paths.items[0];
  BatchColumns arrays = batch_columns_of_arrays(attachments, folder);
  const Value *y = attached_tensor(attachments, file_path(folder, "y.npy").text);
  bool is_usual = y != NULL &&
                  attached_tensor(attachments, file_path(folder, "x.npy").text) != NULL &&
                  arrays.count == (y->dtype == DTYPE_STRING ? 1 : 2) &&
                  (int64_t)y->count == value_shape(y).dims[0];
  return is_usual && (!options->has_budget || options->data.schema != NULL) ? (BatchColumns){0}
                                                                            : arrays;
}

/* A file is recognised under a new name, and rows in memory cannot be. */
static bool check_budget(const SiteOptions *options, const Attachments *attachments, Error *error) {
  if (options->has_budget && options->state == NULL &&
      site_data_is_in_memory(options, attachments)) {
    error_set(error, HANSA_USAGE_ERROR, "a budget for data in memory needs --state");
    return fail_hint(error, "give the same folder whenever you serve these rows, since its ledger "
                            "has what they have spent");
  }
  return site_named_arrays(options, attachments).count > 0 ||
         flags_check_needs(options->flags, "max-epsilon", "schema", error);
}

bool site_check_options(const SiteOptions *options, const Attachments *attachments, Error *error) {
  static const char *const apart[][2] = {{"max-epsilon", "test"},
                                         {"max-epsilon", "test-fraction"},
                                         {"max-epsilon", "test-every"},
                                         {"trust-coordinator", "min-rows"},
                                         {"trust-coordinator", "offer"},
                                         {"trust-coordinator", "offer-where"},
                                         {"trust-coordinator", "approve-each"},
                                         {"data", "partition"},
                                         {"data", "text"}};
  const Flags *flags = options->flags;
  for (size_t i = 0; i < flags->given.count; i++) {
    const Option *option = flags->given.items[i].option;
    if (needs_data(option) && !flags_check_needs(flags, option->info.name, "data", error))
      return false;
  }
  Names allowed = options->allowed;
  for (size_t i = 0; i < allowed.count; i++)
    if (strspn(allowed.items[i], "0123456789abcdefABCDEF") != sizeof(Digest) - 1 ||
        allowed.items[i][sizeof(Digest) - 1] != '\0')
      return fail(error, HANSA_USAGE_ERROR,
                  "--allow takes one digest of 64 hexadecimal digits, not '%s'", allowed.items[i]);
  for (size_t i = 0; i < COUNT_OF(apart); i++)
    if (!flags_check_apart(flags, apart[i][0], apart[i][1], error)) return false;
  return check_budget(options, attachments, error) &&
         flags_check_needs(flags, "delta", "max-epsilon", error);
}
