#include "data/dataset.h"

#include <stdio.h>
#include <string.h>

#include "data/characters.h"
#include "data/description.h"
#include "data/labels.h"
#include "data/public_schema.h"
#include "data/readers/sources.h"
#include "data/readers/synthetic.h"
#include "data/split/arrange.h"
#include "data/table/observations.h"

static bool check_fits_schema(const Examples *examples, const Dataset *dataset, Error *error) {
  bool is_text = examples->text_ends.count > 0;
  if (is_text != (dataset->task == TASK_NEXT_CHARACTER))
    return fail(error, HANSA_DATA_ERROR, "the model reads %s, but this data holds %s",
                is_text ? "numbers" : "text", is_text ? "text" : "numbers");
  return examples->features == NULL ||
         shape_elements(&examples->example) == shape_elements(&dataset->example) ||
         fail(error, HANSA_DATA_ERROR, "the model's examples are %s, but this data's are %s",
              shape_label(&dataset->example).text, shape_label(&examples->example).text);
}

static bool list_columns(const Table *table, Dataset *dataset, Error *error) {
  Column *columns = arena_allocate(&dataset->arena, table->column_count, sizeof *columns, error);
  if (columns == NULL) return false;
  for (size_t i = 0; i < table->column_count; i++)
    if (!table_column_is_padding(&table->columns[i]))
      columns[dataset->column_count++] = table->columns[i].about;
  dataset->columns = columns;
  return true;
}

static bool prepare(const DataRequest *request, Table *table, Examples *examples, Dataset *dataset,
                    Error *error) {
  bool is_table = table->columns != NULL, is_text = examples->text_ends.count > 0;
  if (is_table && !table_classify(request, table, examples, error)) return false;
  if (request->is_new_data && !check_fits_schema(examples, dataset, error)) return false;
  if (!is_text && request->options->sequence_length > 0)
    return fail(error, HANSA_USAGE_ERROR,
                "--sequence-length is for text; name a column with --text");
  if (!request->is_new_data && !(request->has_schema && is_text))
    dataset->example = examples->example;
  dataset->row_count = examples->count + examples->test_count;
  dataset->has_separate_test = examples->test_count > 0;
  dataset->train.features = examples->features;
  dataset->test.features = examples->test_features;
  bool labelled = examples->labels.count > 0 && request->purpose != FOR_PREDICTION &&
                  !(request->has_schema && request->options->clusters > 0);
  Review *review = request->options->site != NULL ? request->options->site->review : NULL;
  if ((review != NULL && review->labels != NULL &&
       !review->labels(review, table, examples, dataset, error)) ||
      (labelled && !labels_resolve(request, examples, dataset, error)) ||
      !clients_arrange(request, table, examples, dataset, error) ||
      (review != NULL && review->rows != NULL &&
       !review->rows(review, table, examples, dataset, error)))
    return false;
  if (is_text) return characters_encode(request, examples, dataset, error);
  return (!is_table || table_encode(request, table, examples, dataset, error)) &&
         (!labelled || dataset->task != TASK_REGRESSION ||
          labels_standardise(request, examples, dataset, error));
}

static bool load(const DataOptions *options, Purpose purpose, Dataset *dataset, Error *error) {
  DataRequest request;
  if (!request_parse(options, purpose, &request, error)) return false;
  if (population_is_wanted(&request)) return population_load(&request, dataset, error);
  Table table = {0};
  Examples examples = examples_start(&dataset->arena);
  bool ok = sources_read(&request, dataset, &table, &examples, error) &&
            prepare(&request, &table, &examples, dataset, error) &&
            (request.has_schema || list_columns(&table, dataset, error));
  table_destroy(&table);
  if (ok) {
    ok = arena_adopt(&dataset->arena, memory_free, examples.labels.items, error);
    examples.labels.items = NULL;
  }
  examples_destroy(&examples);
  return ok;
}

Dataset *dataset_create(Error *error) {
  Dataset *dataset = memory_allocate(1, sizeof *dataset, error);
  if (dataset != NULL) *dataset = (Dataset){.labels_per_row = 1, .label_scale = 1};
  return dataset;
}

static Dataset *keep_if(bool ok, Dataset *dataset) {
  if (ok) return dataset;
  dataset_destroy(dataset);
  return NULL;
}

static bool label_as_clusters(Dataset *dataset, size_t count, Error *error) {
  if (dataset->task == TASK_NEXT_CHARACTER || shape_elements(&dataset->example) == 0)
    return fail(error, HANSA_DATA_ERROR,
                "clustering needs features that are numbers or categories");
  const char **names = arena_allocate(&dataset->arena, count, sizeof *names, error);
  for (size_t i = 0; names != NULL && i < count; i++) {
    char digits[24];
    if ((names[i] = arena_copy_text(&dataset->arena, digits,
                                    (size_t)snprintf(digits, sizeof digits, "%zu", i), error)) ==
        NULL)
      return false;
  }
  dataset->task = TASK_CLUSTERING;
  dataset->label_name = "cluster";
  dataset->positive = NULL;
  dataset->class_names = names;
  dataset->class_count = count;
  dataset->train.labels = dataset->test.labels =
      arena_allocate(&dataset->arena, dataset->row_count, sizeof(int32_t), error);
  return names != NULL && dataset->train.labels != NULL;
}

/* Arrays are not scaled, so only their classes could show a training row. Those do not if they
 * are what is assumed of any data, 0 and 1, or if a separate test set has them all. */
static bool note_if_public(Dataset *dataset, Error *error) {
  if (dataset->is_public || strcmp(dataset->format, "table") == 0 ||
      dataset->task == TASK_NEXT_CHARACTER)
    return true;
  size_t count = dataset->class_count, tested = 0;
  bool *seen = memory_allocate(count, sizeof *seen, error);
  if (seen == NULL) return false;
  for (size_t i = 0; count > 0 && dataset->has_separate_test && i < dataset->test.count; i++) {
    int32_t label = ((const int32_t *)dataset->test.labels)[i];
    tested += !seen[label];
    seen[label] = true;
  }
  memory_free(seen);
  dataset->is_public = synthetic_is_named(dataset->format) || dataset->task == TASK_CLUSTERING ||
                       dataset->positive != NULL || (count > 0 && tested == count) ||
                       (count == 2 && strcmp(dataset->class_names[0], "0") == 0 &&
                        strcmp(dataset->class_names[1], "1") == 0);
  return true;
}

static bool load_site(const DataOptions *options, Dataset *dataset, Error *error) {
  if (options->site->description == NULL) return load(options, FOR_INSPECTION, dataset, error);
  DataOptions used = *options;
  if (!description_read(options->site->description, dataset, error)) return false;
  used.task = NULL;
  return (dataset->task <= TASK_REGRESSION ||
          fail(error, HANSA_USAGE_ERROR, "a site trains only to classify or to regress")) &&
         ((options->positive != NULL) == (dataset->positive != NULL) ||
          fail(error, HANSA_USAGE_ERROR, "--positive is given at some sites, and not at others")) &&
         load(&used, FOR_TRAINING, dataset, error);
}

Dataset *dataset_load(const DataOptions *options, Error *error) {
  Dataset *dataset = dataset_create(error);
  if (options->site != NULL && options->schema == NULL)
    return keep_if(dataset != NULL && load_site(options, dataset, error), dataset);
  bool clusters = options->clusters > 0;
  bool by_schema = options->schema != NULL && options->text == NULL;
  return keep_if(
      dataset != NULL && (!by_schema || public_schema_apply(options, dataset, error)) &&
          load(options, clusters && !by_schema ? FOR_INSPECTION : FOR_TRAINING, dataset, error) &&
          (!clusters || label_as_clusters(dataset, options->clusters, error)) &&
          note_if_public(dataset, error) && description_write(dataset, error),
      dataset);
}

Dataset *dataset_observe(const DataOptions *options, Observations *observations, Error *error) {
  Dataset *dataset = dataset_create(error);
  if (dataset == NULL) return NULL;
  DataRequest request;
  Table table = {0};
  Examples examples = examples_start(&dataset->arena);
  observations->groups.arena = observations->keys.arena = &dataset->arena;
  bool ok = request_parse(options, FOR_ANALYSIS, &request, error);
  request.observations = observations;
  request.is_new_data = true;
  dataset->format = "table";
  ok = ok && sources_read(&request, dataset, &table, &examples, error) &&
       clients_arrange(&request, &table, &examples, dataset, error);
  table_destroy(&table);
  examples_destroy(&examples);
  return keep_if(ok, dataset);
}

Dataset *dataset_inspect(const DataOptions *options, Error *error) {
  Dataset *dataset = dataset_create(error);
  return keep_if(dataset != NULL && load(options, FOR_INSPECTION, dataset, error), dataset);
}

Dataset *dataset_apply(struct json_object *description, const DataOptions *options, bool labelled,
                       Error *error) {
  Dataset *dataset = dataset_create(error);
  if (dataset == NULL || !description_read(description, dataset, error))
    return keep_if(false, dataset);
  if (labelled && dataset->task == TASK_CLUSTERING) {
    error_set(error, HANSA_DATA_ERROR, "this model finds clusters, so no labels can score it");
    error_set_hint(error, "`hansa predict` gives each row's cluster");
    return keep_if(false, dataset);
  }
  DataOptions used = *options;
  used.positive = dataset->positive;
  used.task = used.partition = used.schema = NULL;
  used.test_paths.count = used.test_every = used.sequence_length = 0;
  used.has_test_fraction = false;
  if (!labelled) {
    used.where.count = 0;
    used.missing = NULL;
  }
  if (!load(&used, labelled ? FOR_EVALUATION : FOR_PREDICTION, dataset, error))
    return keep_if(false, dataset);
  dataset->test = dataset->train;
  dataset->train = (Rows){0};
  return dataset;
}

void dataset_destroy(Dataset *dataset) {
  if (dataset == NULL) return;
  arena_destroy(&dataset->arena);
  memory_free(dataset);
}

bool dataset_find_client(const Dataset *dataset, const char *id, uint32_t *index) {
  for (size_t low = 0, high = dataset->client_count; low < high;) {
    size_t middle = low + (high - low) / 2;
    int order = compare_ids(id, dataset->client_ids[middle]);
    if (order == 0) {
      *index = (uint32_t)middle;
      return true;
    }
    if (order < 0)
      high = middle;
    else
      low = middle + 1;
  }
  return false;
}
