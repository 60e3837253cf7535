#include "data/request.h"

#include "data/table/frame.h"
#include <string.h>

static const double default_test_fraction = 0.2;

static bool parse_choice(const char *flag, const char *typed, const char *first, bool *is_first,
                         const char *second, bool *is_second, Error *error) {
  *is_first = typed != NULL && strcmp(typed, first) == 0;
  *is_second = typed != NULL && strcmp(typed, second) == 0;
  return typed == NULL || *is_first || *is_second ||
         fail(error, HANSA_USAGE_ERROR, "%s is %s or %s, not '%s'", flag, first, second, typed);
}

static bool parse_split(const DataOptions *options, DataRequest *request, Error *error) {
  if (options->has_test_fraction + (options->test_every > 0) + (options->test_paths.count > 0) > 1)
    return fail(error, HANSA_USAGE_ERROR,
                "give only one of --test, --test-fraction and --test-every");
  if (options->test_group != NULL && options->test_paths.count > 0)
    return fail(error, HANSA_USAGE_ERROR,
                "--test-group chooses rows to hold out, so it cannot go with --test");
  request->asks_for_split = options->has_test_fraction || options->test_every > 0;
  request->test_fraction = options->has_test_fraction ? options->test_fraction
                           : options->privacy.has_noise && options->test_every == 0
                               ? 0
                               : default_test_fraction;
  if (!(request->test_fraction >= 0 && request->test_fraction < 1))
    return fail(error, HANSA_USAGE_ERROR, "--test-fraction must be at least 0 and below 1, not %g",
                request->test_fraction);
  return options->test_every != 1 ||
         fail(error, HANSA_USAGE_ERROR, "--test-every 1 would leave no rows to train on");
}

static bool parse_layout(const DataOptions *options, DataRequest *request, Error *error) {
  bool point, comma;
  if (!parse_choice("--decimal", options->decimal, "point", &point, "comma", &comma, error))
    return false;
  request->decimal = point ? MARK_POINT : comma ? MARK_COMMA : MARK_NONE;
  request->date_order = date_order_named(options->date_order);
  const char *typed = options->delimiter;
  if (typed == NULL) return true;
  if (strcmp(typed, "tab") == 0 || strcmp(typed, "\\t") == 0) typed = "\t";
  request->delimiter = *typed;
  return (strlen(typed) == 1 && strchr("\"\r\n", *typed) == NULL) ||
         fail(error, HANSA_USAGE_ERROR, "--delimiter is tab or one ASCII character, not '%s'",
              typed);
}

static bool check_text(const DataRequest *request, Error *error) {
  const DataOptions *options = request->options;
  if (options->text == NULL) return true;
  if (request->batch->count > 0 && request->label_encoding != ENCODING_NEXT_CHARACTERS) {
    error_set(error, HANSA_USAGE_ERROR, "the task '%s' reads no text", options->task);
    return fail_hint(error, "leave out --text, or use --task %s",
                     usual_task(ENCODING_NEXT_CHARACTERS));
  }
  return (options->positive == NULL &&
          options->labels.count + options->features.count + options->categorical.count == 0) ||
         fail(error, HANSA_USAGE_ERROR,
              "--text predicts a column's characters from those before "
              "them, so it takes no label and no features");
}

/* A task with no labels may still be given one, to keep it from the features or to deal rows by. */
static void choose_label(DataRequest *request) {
  const BatchColumns *batch = request->batch;
  request->label_encoding = batch_columns_label_encoding(batch);
  bool is_in_batch = batch->count == 0 || request->label_encoding != ENCODING_NONE;
  request->reads_label =
      request->purpose != FOR_PREDICTION &&
      (is_in_batch || (!batch_columns_have_labels(batch) && !request->knows_labels));
  request->needs_label = request->reads_label && is_in_batch && request->purpose != FOR_INSPECTION;
}

static void note_what_is_known(const Dataset *dataset, DataRequest *request) {
  const DataOptions *options = request->options;
  bool trains = request->purpose == FOR_TRAINING;
  request->is_described =
      request->is_new_data || (trains && (options->description != NULL ||
                                          (options->site != NULL && options->schema == NULL)));
  request->has_schema =
      request->is_described || (trains && options->schema != NULL && options->text == NULL);
  request->knows_labels = request->has_schema && !dataset->awaits_labels;
  /* A caller must not get two meanings of one filter from a site. */
  request->has_earlier_rules = dataset->has_earlier_rules && options->site == NULL;
  request->reads_rows_alone =
      options->privacy.has_noise && (request->has_schema || request->purpose == FOR_ANALYSIS);
}

bool request_parse(const DataOptions *options, Purpose purpose, const Dataset *dataset,
                   DataRequest *request, Error *error) {
  const BatchColumns *batch = &dataset->batch;
  *request = (DataRequest){.options = options,
                           .purpose = purpose,
                           .batch = batch,
                           .keeps_cells = dataset->keeps_cells,
                           .is_new_data = purpose == FOR_EVALUATION || purpose == FOR_PREDICTION};
  note_what_is_known(dataset, request);
  if (options->paths.count == 0) {
    error_set(error, HANSA_USAGE_ERROR, "no data was given");
    return fail_hint(
        error,
        "name a table, a folder of .npy or IDX files, LEAF JSON, a SQLite file or 'synthetic'");
  }
  choose_label(request);
  bool imputes;
  if (!parse_choice("--missing", options->missing, "impute", &imputes, "drop",
                    &request->drops_missing, error) ||
      !parse_split(options, request, error) || !parse_layout(options, request, error) ||
      !check_text(request, error))
    return false;
  if (options->positive != NULL && batch_columns_have_labels(batch) &&
      request->label_encoding != ENCODING_CLASS)
    return fail(error, HANSA_USAGE_ERROR,
                "--positive makes two classes, so it cannot go with --task %s", options->task);
  if (options->partition != NULL && options->client_columns.count > 0)
    return fail(error, HANSA_USAGE_ERROR,
                "--partition and --client-column both say who the clients are; give only one");
  if (options->positive != NULL) request->positive = condition_parse(options->positive);
  request->positive.keeps_case = dataset->has_earlier_rules;
  return condition_check("--positive", &request->positive, error) &&
         (options->partition == NULL ||
          partition_parse(options->partition, &request->partition, error));
}

bool request_refuse_table_flags(const DataRequest *request, bool has_fields, Error *error) {
  const DataOptions *options = request->options;
  const struct {
    const char *name;
    bool given;
  } flags[] = {{"--client-column", options->client_columns.count > 0},
               {"--label", !has_fields && options->labels.count > 0},
               {"--features", !has_fields && options->features.count > 0},
               {"--drop", !has_fields && options->drop.count > 0},
               {"--categorical", options->categorical.count > 0},
               {"--numeric", options->numeric.count > 0},
               {"--where", options->where.count > 0},
               {"--missing drop", request->drops_missing},
               {"--no-header", options->no_header},
               {"--sheet", options->sheet != NULL},
               {"--date-order", options->date_order != NULL},
               {"--test-group", options->test_group != NULL},
               {"--encoding", options->encoding != NULL},
               {"--text", !has_fields && options->text != NULL},
               {"--delimiter", options->delimiter != NULL},
               {"--decimal", options->decimal != NULL},
               {"--skip-lines", options->has_skip_lines},
               {"--missing-marker", options->missing_markers.count > 0},
               {"--not-missing", options->not_missing.count > 0},
               {"--map", options->maps.count > 0}};
  for (size_t i = 0; i < COUNT_OF(flags) && !request->is_new_data; i++)
    if (flags[i].given)
      return fail(error, HANSA_USAGE_ERROR, "%s is for tables, and '%s' is not one", flags[i].name,
                  options->paths.items[0]);
  return true;
}

bool request_refuse_plain_columns(const DataRequest *request, Error *error) {
  const BatchColumn *plain = batch_columns_find(request->batch, ENCODING_PLAIN);
  if (plain == NULL) return true;
  error_set(error, HANSA_DATA_ERROR,
            "'%s' has only features and one label, so it cannot give the task its '%s' as %s",
            request->options->paths.items[0], plain->name, dtype_name(plain->dtype));
  return fail_hint(error, "use a table, or a folder of .npy files");
}

bool request_predicts(const DataRequest *request) {
  return request->purpose == FOR_PREDICTION ||
         (request->frame != NULL && request->frame->is_for_prediction);
}
