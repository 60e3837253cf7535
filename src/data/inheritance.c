#include "data/inheritance.h"

#include <string.h>
#include <strings.h>

#include "data/cells/spellings.h"
#include "data/readers/synthetic.h"

static bool is_table_format(const Dataset *dataset) {
  return strcmp(dataset->format, "table") == 0;
}

bool inheritance_suits(const Dataset *earlier, const DataOptions *options, bool is_table) {
  bool was_text = earlier->label_encoding == ENCODING_NEXT_CHARACTERS,
       has_features = options->batch == NULL || batch_columns_have_features(options->batch);
  return is_table_format(earlier) == is_table && !synthetic_is_named(earlier->format) &&
         dataset_has_features(earlier) == has_features &&
         (!is_table || (was_text ? options->labels.count == 0 : options->text == NULL)) &&
         (!was_text || options->text == NULL ||
          strcasecmp(options->text, earlier->label_name) == 0 || !is_table);
}

static bool names_its_labels(const Dataset *earlier, Names typed) {
  bool are_named = true;
  for (size_t i = 0; earlier->label_encoding != ENCODING_NONE && i < earlier->labels_per_row; i++)
    are_named &= names_list(typed, dataset_label_name(earlier, i));
  for (const BatchColumn *column = earlier->batch.items;
       column < earlier->batch.items + earlier->batch.count; column++)
    for (size_t i = 0; !column->is_input && i < column->sources.count; i++)
      are_named &= names_list(typed, column->sources.items[i]);
  return are_named;
}

bool inheritance_has_labels(const Dataset *earlier, const DataOptions *options) {
  if (earlier->label_encoding == ENCODING_NEXT_CHARACTERS) return true;
  bool is_same_test =
      options->positive == NULL ||
      (earlier->positive != NULL && strcmp(options->positive, earlier->positive) == 0);
  return batch_columns_have_labels(&earlier->batch) && is_same_test &&
         (options->batch != NULL ? batch_columns_equal(options->batch, &earlier->batch)
                                 : batch_columns_are_usual(&earlier->batch)) &&
         (options->labels.count == 0 || !is_table_format(earlier) ||
          names_its_labels(earlier, options->labels));
}

void inheritance_take(Dataset *dataset, DataOptions *options) {
  /* Nothing is learned from these rows, and the weights have had whatever the description has. */
  dataset->is_public = options->schema != NULL || options->privacy.has_noise;
  options->schema = NULL;
  if (inheritance_has_labels(dataset, options)) {
    options->positive = dataset->positive;
    dataset->task = options->batch != NULL ? options->task : usual_task(dataset->label_encoding);
    return;
  }
  dataset->awaits_labels = true;
  dataset->batch = options->batch != NULL ? *options->batch : (BatchColumns){0};
  dataset->task = options->batch != NULL ? options->task : NULL;
  dataset->is_public &=
      dataset->batch.count > 0 && batch_columns_label_encoding(&dataset->batch) == ENCODING_NONE;
  dataset_forget_label(dataset);
  dataset->labels_per_row = 1;
}
