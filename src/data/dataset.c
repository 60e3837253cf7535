#include "data/dataset.h"

#include <stdio.h>
#include <string.h>

#include "data/characters.h"
#include "data/description.h"
#include "data/inheritance.h"
#include "data/labels.h"
#include "data/public_schema.h"
#include "data/readers/sources.h"
#include "data/readers/synthetic.h"
#include "data/split/arrange.h"
#include "data/table/frame.h"
#include "data/table/ids.h"

static bool check_fits_model(const DataRequest *request, const Examples *examples,
                             const Dataset *dataset, Error *error) {
  bool is_text = examples->text_ends.count > 0;
  if (dataset->batch.count > 0 && is_text != (request->label_encoding == ENCODING_NEXT_CHARACTERS))
    return fail(error, HANSA_DATA_ERROR, "the %s reads %s, but this data holds %s",
                request->is_new_data ? "model" : "task", is_text ? "numbers" : "text",
                is_text ? "text" : "numbers");
  return !request->is_new_data || examples->features == NULL ||
         shape_elements(&examples->example) == shape_elements(&dataset->example) ||
         fail(error, HANSA_DATA_ERROR, "the model's examples are %s, but this data's are %s",
              shape_label(&dataset->example).text, shape_label(&examples->example).text);
}

static void point_at_columns(const Examples *examples, Dataset *dataset) {
  dataset->train.columns[STORED_FEATURES] = examples->features;
  dataset->test.columns[STORED_FEATURES] = examples->test_features;
  for (size_t i = 0; i < dataset->batch.count; i++) {
    const char *rows = examples->plain[i].items;
    if (rows == NULL) continue;
    dataset->train.columns[STORED_PLAIN + i] = rows;
    dataset->test.columns[STORED_PLAIN + i] =
        rows + examples->count * shape_bytes(&dataset->batch.items[i].row);
  }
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

static bool check_cells_vary(const Dataset *dataset, Error *error) {
  const Rows *rows = &dataset->train;
  const char *features = rows->columns[STORED_FEATURES];
  size_t size = shape_bytes(&dataset->example);
  if (features == NULL) return true;
  for (size_t i = 1; i < rows->count; i++)
    if (memcmp(features + rows_at(rows, i) * size, features + rows_at(rows, 0) * size, size) != 0)
      return true;
  error_set(error, HANSA_DATA_ERROR,
            "no column can tell the training rows apart, as each is constant or empty");
  return fail_hint(error, "`hansa data` shows how each column is read");
}

static bool prepare(const DataRequest *request, Table *table, Examples *examples, Dataset *dataset,
                    Error *error) {
  bool is_table = table->columns != NULL, is_text = examples->text_ends.count > 0;
  if (is_table && !table_classify(request, table, examples, error)) return false;
  if (!check_fits_model(request, examples, dataset, error)) return false;
  if (!is_text && request->options->sequence_length > 0)
    return fail(error, HANSA_USAGE_ERROR,
                "--sequence-length is for text; name a column with --text");
  if (!request->is_new_data && !(request->has_schema && is_text))
    dataset->example = examples->example;
  dataset->row_count = examples->count + examples->test_count;
  dataset->has_separate_test = examples->test_count > 0;
  point_at_columns(examples, dataset);
  bool labelled = examples->labels.count > 0 && request->reads_label;
  Review *review = request->options->site != NULL ? request->options->site->review : NULL;
  if ((review != NULL && review->labels != NULL &&
       !review->labels(review, table, examples, dataset, error)) ||
      (labelled && !labels_resolve(request, examples, dataset, error)) ||
      !clients_arrange(request, table, examples, dataset, error) ||
      (review != NULL && review->rows != NULL &&
       !review->rows(review, table, examples, dataset, error)))
    return false;
  if (!ids_report_overlap(request, table, examples, dataset, error) ||
      (labelled && !labels_report_untrained(request, dataset, error)))
    return false;
  if (is_text) return characters_encode(request, examples, dataset, error);
  /* A private run or a site would tell of its rows by refusing. */
  bool may_judge = request->purpose == FOR_TRAINING && !request->knows_labels &&
                   request->options->site == NULL && !request->options->privacy.has_noise;
  return (!may_judge || labels_check_plain_vary(request, dataset, error)) &&
         (!is_table || !dataset_has_features(dataset) ||
          table_encode(request, table, examples, dataset, error)) &&
         (!may_judge || !dataset->keeps_cells || check_cells_vary(dataset, error)) &&
         (!labelled || dataset->label_encoding != ENCODING_STANDARDISED ||
          labels_standardise(request, examples, dataset, error));
}

static bool keep_targets(Examples *examples, Error *error) {
  bool ok = arena_adopt(examples->arena, memory_free, examples->labels.items, error);
  examples->labels.items = NULL;
  for (size_t i = 0; ok && i < MAX_BATCH_COLUMNS; i++) {
    ok = arena_adopt(examples->arena, memory_free, examples->plain[i].items, error);
    examples->plain[i].items = NULL;
  }
  return ok;
}

static bool load(const DataOptions *options, Purpose purpose, Dataset *dataset, Error *error) {
  DataRequest request;
  if (!request_parse(options, purpose, dataset, &request, error)) return false;
  if (options->site != NULL && !options->site->only_checks && dataset->batch.count > 0 &&
      !batch_columns_check_for_sites(&dataset->batch, error))
    return false;
  if (population_is_wanted(&request)) return population_load(&request, dataset, error);
  Table table = {0};
  Examples examples = examples_start(&dataset->arena, &dataset->batch);
  bool ok = sources_read(&request, dataset, &table, &examples, error) &&
            prepare(&request, &table, &examples, dataset, error) &&
            (request.has_schema || list_columns(&table, dataset, error)) &&
            keep_targets(&examples, error);
  table_destroy(&table);
  examples_destroy(&examples);
  return ok;
}

Dataset *dataset_create(const DataOptions *options, Error *error) {
  Dataset *dataset = memory_allocate(1, sizeof *dataset, error);
  if (dataset == NULL) return NULL;
  static _Atomic int64_t made;
  dataset->serial = ++made;
  dataset->labels_per_row = 1;
  dataset->keeps_cells = options != NULL && options->keeps_cells;
  if (options != NULL && options->batch != NULL)
    dataset->batch = *options->batch, dataset->task = options->task;
  return dataset;
}

bool dataset_set_label_columns(Dataset *dataset, Names names, Error *error) {
  Column *columns = arena_allocate(&dataset->arena, names.count, sizeof *columns, error);
  for (size_t i = 0; columns != NULL && i < names.count; i++)
    columns[i] = (Column){names.items[i], COLUMN_LABEL, .scale = 1};
  dataset->label_encoding = ENCODING_STANDARDISED;
  dataset->labels_per_row = names.count;
  return (dataset->label_columns = columns) != NULL;
}

bool dataset_share_label_scaling(Dataset *dataset, Names names, Error *error) {
  Column shared = dataset->label_columns[0];
  if (!dataset_set_label_columns(dataset, names, error)) return false;
  for (Column *each = dataset->label_columns; each < dataset->label_columns + names.count; each++)
    each->mean = shared.mean, each->scale = shared.scale;
  return true;
}

static BatchField field_of(const Dataset *dataset, size_t index) {
  const BatchColumn *column = &dataset->batch.items[index];
  BatchField field = {column->name, dataset->example, .stored = STORED_FEATURES};
  if (column->encoding == ENCODING_PLAIN) {
    field.row = column->row;
    field.stored = STORED_PLAIN + index;
  } else if (!column->is_input) {
    field.row = (Shape){column->encoding == ENCODING_STANDARDISED ? DTYPE_FLOAT32 : DTYPE_INT32,
                        column->takes_several || column->encoding == ENCODING_NEXT_CHARACTERS,
                        {(int64_t)dataset->labels_per_row}};
    field.stored = STORED_LABELS;
  }
  field.row_bytes = shape_bytes(&field.row);
  return field;
}

bool dataset_lay_out(Dataset *dataset, Error *error) {
  if (dataset->batch.count == 0) {
    dataset->batch = batch_columns_usual(dataset->label_encoding);
    dataset->task = usual_task(dataset->label_encoding);
  }
  dataset->layout.count = dataset->batch.count;
  for (size_t i = 0; i < dataset->batch.count; i++)
    if ((dataset->layout.fields[i] = field_of(dataset, i)).row.rank >= MAX_RANK)
      return fail(error, HANSA_LIMIT_ERROR, "an example has more than %d axes", MAX_RANK - 1);
  return true;
}

const void *dataset_labels(const Dataset *dataset, const Rows *rows, size_t position,
                           int32_t *room) {
  uint32_t row = (uint32_t)rows_at(rows, position);
  if (rows->columns[STORED_LABELS] != NULL)
    return (const int32_t *)rows->columns[STORED_LABELS] + row * dataset->labels_per_row;
  rows->maker->make(rows->maker, STORED_LABELS, &row, 1, room);
  return room;
}

static Dataset *keep_if(bool ok, Dataset *dataset) {
  if (ok) return dataset;
  dataset_destroy(dataset);
  return NULL;
}

void dataset_forget_label(Dataset *dataset) {
  dataset->label_encoding = ENCODING_NONE;
  dataset->label_name = dataset->positive = NULL;
  dataset->label_columns = NULL;
  dataset->class_count = 0;
}

/* A label that the task does not take has served only to deal the rows out. */
static void forget_unused_label(Dataset *dataset) {
  if (dataset->batch.count > 0 && batch_columns_label_encoding(&dataset->batch) == ENCODING_NONE)
    dataset_forget_label(dataset);
}

/* Arrays are not scaled, so only their classes could show a training row. Those do not if they
 * are what is assumed of any data, 0 and 1, or if a separate test set has them all. */
static bool note_if_public(Dataset *dataset, Error *error) {
  if (dataset->is_public || strcmp(dataset->format, "table") == 0 ||
      dataset->label_encoding == ENCODING_NEXT_CHARACTERS)
    return true;
  size_t count = dataset->class_count, tested = 0;
  bool *seen = memory_allocate(count, sizeof *seen, error);
  if (seen == NULL) return false;
  for (size_t i = 0; count > 0 && dataset->has_separate_test && i < dataset->test.count; i++) {
    int32_t label = ((const int32_t *)dataset->test.columns[STORED_LABELS])[i];
    tested += !seen[label];
    seen[label] = true;
  }
  memory_free(seen);
  dataset->is_public = synthetic_is_named(dataset->format) ||
                       dataset->label_encoding == ENCODING_NONE || dataset->positive != NULL ||
                       (count > 0 && tested == count) ||
                       (count == 2 && strcmp(dataset->class_names[0], "0") == 0 &&
                        strcmp(dataset->class_names[1], "1") == 0);
  return true;
}

static bool load_described(const DataOptions *options, Dataset *dataset, Error *error) {
  if (!description_read(options->site->description, dataset, error)) return false;
  if (options->batch != NULL && !batch_columns_equal(options->batch, &dataset->batch))
    return fail(error, HANSA_USAGE_ERROR, "the description does not have the columns of the task");
  return ((options->positive != NULL) == (dataset->positive != NULL) ||
          fail(error, HANSA_USAGE_ERROR, "--positive is given at some sites, and not at others")) &&
         load(options, FOR_TRAINING, dataset, error);
}

/* Takes from an earlier run's description what suits the data, which may be nothing. */
static bool inherit(DataOptions *options, Dataset *dataset, Error *error) {
  bool is_table;
  if (options->paths.count == 0 || synthetic_is_named(options->paths.items[0]))
    return options->description = NULL, true;
  Dataset earlier = {.labels_per_row = 1};
  bool ok = description_read(options->description, &earlier, error) &&
            sources_are_tables(options, dataset, &is_table, error);
  if (!ok || !inheritance_suits(&earlier, options, is_table)) {
    options->description = NULL;
    arena_destroy(&earlier.arena);
    return ok;
  }
  arena_destroy(&dataset->arena);
  *dataset = earlier;
  inheritance_take(dataset, options);
  return true;
}

Dataset *dataset_load(const DataOptions *options, Error *error) {
  bool is_agreeing = options->site != NULL && options->schema == NULL;
  if (is_agreeing && options->site->description == NULL) return dataset_inspect(options, error);
  Dataset *dataset = dataset_create(options, error);
  if (dataset == NULL || is_agreeing)
    return keep_if(dataset != NULL && load_described(options, dataset, error) &&
                       dataset_lay_out(dataset, error),
                   dataset);
  DataOptions used = *options;
  if ((used.description != NULL && !inherit(&used, dataset, error)) ||
      (used.schema != NULL && used.text == NULL && !public_schema_apply(&used, dataset, error)) ||
      !load(&used, FOR_TRAINING, dataset, error))
    return keep_if(false, dataset);
  forget_unused_label(dataset);
  return keep_if(note_if_public(dataset, error) && dataset_lay_out(dataset, error) &&
                     description_write(dataset, error),
                 dataset);
}

/* Into the observations or the frame, of which one is NULL. */
static Dataset *read_for_analysis(const DataOptions *options, Observations *observations,
                                  Frame *frame, Error *error) {
  Dataset *dataset = dataset_create(NULL, error);
  if (dataset == NULL) return NULL;
  DataRequest request;
  Table table = {0};
  Examples examples = examples_start(&dataset->arena, &dataset->batch);
  if (observations != NULL) observations->groups.arena = observations->keys.arena = &dataset->arena;
  bool ok = request_parse(options, FOR_ANALYSIS, dataset, &request, error);
  request.observations = observations;
  request.frame = frame;
  request.is_new_data = true;
  dataset->format = "table";
  ok = ok && sources_read(&request, dataset, &table, &examples, error) &&
       table_classify(&request, &table, &examples, error) &&
       clients_arrange(&request, &table, &examples, dataset, error) &&
       (frame == NULL || frame_finish(frame, &table, dataset, error));
  table_destroy(&table);
  examples_destroy(&examples);
  return keep_if(ok, dataset);
}

Dataset *dataset_observe(const DataOptions *options, Observations *observations, Error *error) {
  return read_for_analysis(options, observations, NULL, error);
}

Dataset *dataset_read_frame(const DataOptions *options, Frame *frame, Error *error) {
  return read_for_analysis(options, NULL, frame, error);
}

Dataset *dataset_inspect(const DataOptions *options, Error *error) {
  Dataset *dataset = dataset_create(options, error);
  return keep_if(dataset != NULL && load(options, FOR_INSPECTION, dataset, error), dataset);
}

Dataset *dataset_apply(struct json_object *description, const DataOptions *options, bool labelled,
                       Error *error) {
  Dataset *dataset = dataset_create(NULL, error);
  if (dataset == NULL || !description_read(description, dataset, error))
    return keep_if(false, dataset);

  DataOptions used = *options;
  /* A site may spell the positive label in its own way. */
  if (options->site == NULL || options->positive == NULL) used.positive = dataset->positive;
  used.task = dataset->task;
  used.partition = used.schema = used.test_group = NULL;
  used.description = NULL;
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
