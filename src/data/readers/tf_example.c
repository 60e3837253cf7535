#include "data/readers/tf_example.h"

#include <math.h>
#include <string.h>

#include "base/file.h"
#include "example.pb-c.h"
#include "formats/wire/wire.h"

/* Records hold no shapes. These are the published images'. */
static const struct {
  const char *key;
  Shape shape;
  float divisor;
} images[] = {{"pixels", {DTYPE_FLOAT32, 3, {28, 28, 1}}, 1},
              {"image", {DTYPE_FLOAT32, 3, {32, 32, 3}}, 255}};

static size_t number_count(const Wire__Feature *feature) {
  return feature->float_list != NULL   ? feature->float_list->n_value
         : feature->int64_list != NULL ? feature->int64_list->n_value
                                       : 0;
}

static float number_at(const Wire__Feature *feature, size_t index) {
  return feature->float_list != NULL ? feature->float_list->value[index]
                                     : (float)feature->int64_list->value[index];
}

static const Wire__NamedFeature *find(const Wire__ExampleFeatures *record, const char *key) {
  for (size_t i = 0; key != NULL && i < record->n_feature; i++)
    if (record->feature[i]->value != NULL && strcmp(record->feature[i]->key, key) == 0)
      return record->feature[i];
  return NULL;
}

/* The field that a flag names, or else the first of the usual ones that is there. */
static const Wire__NamedFeature *choose(const Wire__ExampleFeatures *record, const char *asked,
                                        const char *const *usual) {
  const Wire__NamedFeature *found = find(record, asked);
  for (; asked == NULL && found == NULL && *usual != NULL; usual++) found = find(record, *usual);
  return found;
}

static bool refuse_field(const Wire__ExampleFeatures *record, const char *what, const char *flag,
                         Error *error) {
  const char *keys[16];
  size_t count = 0;
  for (; count < record->n_feature && count < COUNT_OF(keys); count++)
    keys[count] = record->feature[count]->key;
  error_set(error, HANSA_DATA_ERROR, "a record has no field that can be %s", what);
  return fail_hint(error, "name one of %s with %s", list_names(keys, count).text, flag);
}

static Shape shape_of(const Wire__NamedFeature *field, float *divisor) {
  size_t count = number_count(field->value);
  for (size_t i = 0; i < COUNT_OF(images); i++)
    if (strcmp(field->key, images[i].key) == 0 && count == shape_elements(&images[i].shape)) {
      *divisor = field->value->int64_list != NULL ? images[i].divisor : 1;
      return images[i].shape;
    }
  *divisor = 1;
  return (Shape){DTYPE_FLOAT32, 1, {(int64_t)count}};
}

static bool make_room(ExampleReader *reader, const Shape *example, Error *error) {
  Shape rows = {DTYPE_FLOAT32, example->rank + 1, {(int64_t)reader->row_count}};
  memcpy(rows.dims + 1, example->dims, (size_t)example->rank * sizeof *rows.dims);
  if (!examples_add_rows(reader->examples, reader->path, &rows, error) ||
      (reader->labels = examples_add_labels(reader->examples, reader->row_count, error)) == NULL ||
      (reader->features = file_map_temporary(shape_bytes(&rows), reader->examples->arena, error)) ==
          NULL)
    return false;
  examples_set_features(reader->examples, reader->features);
  return true;
}

static bool add_label(ExampleReader *reader, const Wire__ExampleFeatures *record, Error *error) {
  Names named = reader->request->options->labels;
  if (named.count > 1)
    return fail(error, HANSA_USAGE_ERROR, "--label names one field of a SQLite file");
  const Wire__NamedFeature *label =
      choose(record, named.count > 0 ? named.items[0] : NULL, (const char *[]){"label", "y", NULL});
  bool usable =
      label != NULL && number_count(label->value) == 1 && isfinite(number_at(label->value, 0));
  reader->labels[reader->added].number = usable ? number_at(label->value, 0) : 0;
  if (!usable)
    return reader->request->purpose == FOR_PREDICTION ||
           refuse_field(record, "the label, which is one number", "--label", error);
  if (reader->added > 0) return true;
  reader->examples->labels_are_integers = label->value->int64_list != NULL;
  return (reader->examples->label_name = arena_copy_text(reader->examples->arena, label->key,
                                                         strlen(label->key), error)) != NULL;
}

static bool add_numbers(ExampleReader *reader, const Wire__NamedFeature *field, Error *error) {
  float divisor;
  Shape shape = shape_of(field, &divisor);
  size_t width = shape_elements(&shape);
  if (reader->features == NULL && !make_room(reader, &shape, error)) return false;
  if (!shape_equal(&shape, &reader->examples->example))
    return fail(error, HANSA_DATA_ERROR, "an example has %zu features, but the first has %zu",
                width, shape_elements(&reader->examples->example));
  float *row = reader->features + reader->added * width;
  for (size_t i = 0; i < width; i++)
    if (!isfinite(row[i] = number_at(field->value, i) / divisor))
      return fail(error, HANSA_DATA_ERROR, "'%s' holds a number that is not finite", field->key);
  return true;
}

static bool add_record(ExampleReader *reader, const Wire__ExampleFeatures *record, Error *error) {
  const DataOptions *options = reader->request->options;
  if (options->features.count > 1)
    return fail(error, HANSA_USAGE_ERROR, "--features names one field of a SQLite file");
  const char *asked = options->text != NULL         ? options->text
                      : options->features.count > 0 ? options->features.items[0]
                                                    : NULL;
  const Wire__NamedFeature *field =
      choose(record, asked, (const char *[]){"pixels", "image", "x", "snippets", "tokens", NULL});
  const Wire__ByteStrings *text = field != NULL ? field->value->bytes_list : NULL;
  if (text != NULL && text->n_value == 1 && reader->features == NULL) {
    reader->examples->label_name = "text";
    const char *bytes = text->value->len > 0 ? (const char *)text->value->data : "";
    return examples_add_text(reader->examples, bytes, text->value->len, error) &&
           examples_end_row(reader->examples, error);
  }
  if (field == NULL || number_count(field->value) == 0 || reader->examples->text_ends.count > 0)
    return refuse_field(record, "the features", "--features or --text", error);
  return add_numbers(reader, field, error) && add_label(reader, record, error);
}

bool tf_example_add(ExampleReader *reader, const void *bytes, size_t length, Error *error) {
  if (reader->added == reader->row_count)
    return fail(error, HANSA_DATA_ERROR, "the file grew while it was read");
  Wire__Example *record = wire_unpack(&wire__example__descriptor, bytes, length, error);
  static const Wire__ExampleFeatures empty = WIRE__EXAMPLE_FEATURES__INIT;
  bool ok = record != NULL &&
            add_record(reader, record->features != NULL ? record->features : &empty, error);
  wire_free(record);
  reader->added++;
  return ok;
}
