#include "programs/model_file.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "kernels/elementwise.h"
#include "programs/digest.h"
#include "programs/leaf_names.h"

const Metadatum tensors_version = {"hansa_format_version", "1"};

static const char checksum_key[] = "hansa_checksum";

bool type_is_storable(const Type *type) {
  if (!type_is_tensors(type, DTYPES_ORDERED | DTYPES_BOOL)) return false;
  for (size_t i = 0; i < type->leaf_count; i++) {
    const Shape *shape = &type_leaf(type, i)->shape;
    if (shape->rank == UNKNOWN) return false;
    for (int axis = 1; axis < shape->rank; axis++)
      if (shape->dims[axis] == UNKNOWN) return false;
  }
  return true;
}

NamedTensor *tensors_of(Value *value, const Type *type, Arena *arena, Error *error) {
  size_t count = type->leaf_count;
  NamedTensor *tensors = arena_allocate(arena, count + 1, sizeof *tensors, error);
  const char **names = arena_allocate(arena, count, sizeof *names, error);
  const Type **types = arena_allocate(arena, count, sizeof *types, error);
  Value **leaves = arena_allocate(arena, count, sizeof *leaves, error);
  if (tensors == NULL || names == NULL || types == NULL || leaves == NULL ||
      !leaf_names(type, "", '.', arena, names, error))
    return NULL;
  type_leaves(type, types);
  if (value != NULL) value_leaves(value, type, leaves);
  static const char implied[] = "weights.";
  for (size_t i = 0; i < count; i++) {
    size_t skipped = strncmp(names[i], implied, strlen(implied)) == 0 ? strlen(implied) : 0;
    tensors[i] = value != NULL
                     ? (NamedTensor){names[i] + skipped, value_shape(leaves[i]), leaves[i]->data}
                     : (NamedTensor){names[i] + skipped, types[i]->shape, NULL};
  }
  return tensors;
}

static bool shape_fits(const Shape *found, Shape wanted) {
  if (wanted.rank > 0 && found->rank > 0 && wanted.dims[0] == UNKNOWN)
    wanted.dims[0] = found->dims[0];
  return shape_equal(found, &wanted);
}

static void list_differences(const Safetensors *model, const Safetensors *file, Text *text) {
  enum { ENOUGH_BYTES = 600 };
  for (size_t i = 0; i < model->tensor_count && text->count < ENOUGH_BYTES; i++) {
    const NamedTensor *wanted = &model->tensors[i], *found = safetensors_find(file, wanted->name);
    if (found == NULL)
      text_add(text, "\n  '%s' is missing (%s)", wanted->name, shape_label(&wanted->shape).text);
    else if (!shape_fits(&found->shape, wanted->shape))
      text_add(text, "\n  '%s' is %s, and the model's is %s", wanted->name,
               shape_label(&found->shape).text, shape_label(&wanted->shape).text);
  }
  for (size_t i = 0; i < file->tensor_count && text->count < ENOUGH_BYTES; i++)
    if (safetensors_find(model, file->tensors[i].name) == NULL)
      text_add(text, "\n  '%s' is not in the model", file->tensors[i].name);
  if (text->count >= ENOUGH_BYTES) text_add(text, "\n  ...");
}

static bool check_fit(const char *path, const Safetensors *wanted, const Safetensors *file,
                      Error *error) {
  Text text = {0};
  list_differences(wanted, file, &text);
  char *differences = text_finish(&text, error);
  bool ok = differences != NULL && differences[0] == '\0';
  if (differences != NULL && !ok) {
    error_set(error, HANSA_DATA_ERROR, "'%s' does not fit the model:%s", path, differences);
    error_set_hint(error, "use the --model and the data flags that the file was trained with");
  }
  memory_free(differences);
  return ok;
}

Value *tensors_to_value(const char *path, const Safetensors *file, const Type *type, Error *error) {
  Arena arena = {0};
  Value *value = NULL, **leaves = arena_allocate(&arena, type->leaf_count, sizeof *leaves, error);
  Safetensors wanted = {tensors_of(NULL, type, &arena, error), type->leaf_count, NULL, 0};
  if (leaves != NULL && wanted.tensors != NULL && check_fit(path, &wanted, file, error)) {
    for (size_t i = 0; i < type->leaf_count; i++) {
      const NamedTensor *found = safetensors_find(file, wanted.tensors[i].name);
      leaves[i] = value_tensor_copy(&found->shape, found->bytes, error);
    }
    value = value_from_leaves(type, leaves, error);
  }
  arena_destroy(&arena);
  return value;
}

bool tensors_check_version(const char *path, const Safetensors *file, Error *error) {
  const char *found = safetensors_metadata(file, tensors_version.key);
  if (found == NULL || strcmp(found, tensors_version.value) == 0) return true;
  error_set(error, HANSA_DATA_ERROR, "'%s' has format version %s, and this Hansa reads %s", path,
            found, tensors_version.value);
  return fail_hint(error, "use the Hansa that wrote it, or a later one");
}

bool model_write(const char *path, Value *model, const Type *type, Metadatum more, Error *error) {
  Arena arena = {0};
  Digest checksum;
  Metadatum metadata[3] = {tensors_version, more};
  Safetensors file = {tensors_of(model, type, &arena, error), type->leaf_count, metadata,
                      1 + (more.key != NULL)};
  if (file.tensors != NULL && !type->known) {
    checksum = digest_tensors(file.tensors, file.tensor_count);
    metadata[file.metadata_count++] = (Metadatum){checksum_key, checksum.text};
  }
  bool ok = file.tensors != NULL && safetensors_write(path, &file, error);
  arena_destroy(&arena);
  return ok;
}

static bool is_real(DType dtype) { return dtype_in(dtype, DTYPES_FLOAT | DTYPES_HALF); }

static bool check_finite(const char *path, const NamedTensor *tensor, Error *error) {
  const float *floats = tensor->bytes;
  size_t count = tensor->shape.dtype == DTYPE_FLOAT32 ? shape_elements(&tensor->shape) : 0;
  for (size_t i = 0; i < count; i++) {
    if (isfinite(floats[i])) continue;
    error_set(error, HANSA_DATA_ERROR,
              "element %zu of '%s' in '%s' is NaN, infinite or too large for float32", i,
              tensor->name, path);
    return fail_hint(error, "use weights from before the training diverged");
  }
  return true;
}

/* Weights are often shared in half precision. The converted tensors live in the arena. */
static bool convert_precision(Safetensors *file, const Type *type, Arena *arena, Error *error) {
  Safetensors model = {tensors_of(NULL, type, arena, error), type->leaf_count, NULL, 0};
  NamedTensor *tensors =
      arena_copy(arena, file->tensors, file->tensor_count, sizeof *tensors, error);
  if (model.tensors == NULL || tensors == NULL) return false;
  file->tensors = tensors;
  for (NamedTensor *tensor = tensors; tensor < tensors + file->tensor_count; tensor++) {
    const NamedTensor *wanted = safetensors_find(&model, tensor->name);
    DType from = tensor->shape.dtype, to = wanted != NULL ? wanted->shape.dtype : from;
    if (from != to && is_real(from) && is_real(to)) {
      size_t count = shape_elements(&tensor->shape);
      void *converted = arena_allocate(arena, count, dtype_size(to), error);
      if (converted == NULL) return false;
      cast_loop(from, to)(count, converted, &tensor->bytes, 0);
      tensor->shape.dtype = to;
      tensor->bytes = converted;
    }
  }
  return true;
}

static bool check_checksum(const char *path, const Safetensors *file, Error *error) {
  const char *saved = safetensors_metadata(file, checksum_key);
  if (saved == NULL || strcmp(saved, digest_tensors(file->tensors, file->tensor_count).text) == 0)
    return true;
  error_set(error, HANSA_DATA_ERROR, "'%s' is damaged: it does not match its checksum", path);
  return fail_hint(error, "restore it, or write it again with `hansa train --resume`");
}

static bool check_all_finite(const char *path, const Safetensors *file, Error *error) {
  for (size_t i = 0; i < file->tensor_count; i++)
    if (!check_finite(path, &file->tensors[i], error)) return false;
  return true;
}

static bool list_features(const Dataset *dataset, Arena *arena, Ensemble *ensemble, Error *error) {
  *ensemble = (Ensemble){.feature_count = SIZE_MAX};
  if (dataset == NULL) return true;
  size_t count = ensemble->feature_count = dataset_feature_count(dataset);
  if (!dataset->keeps_cells) return true;
  EnsembleFeature *features = arena_allocate(arena, count + 1, sizeof *features, error);
  if ((ensemble->features = features) == NULL) return false;
  size_t place = 0;
  for (size_t i = 0; dataset_has_features(dataset) && i < dataset->column_count; i++) {
    const Column *column = &dataset->columns[i];
    if (dataset_column_width(dataset, column) > 0 && place < count)
      features[place++] =
          column->use == COLUMN_CATEGORY
              ? (EnsembleFeature){column->name, column->levels, .level_count = column->level_count}
              : (EnsembleFeature){column->name, .origin = column->origin,
                                  .is_date = column->is_date};
  }
  return place == 0 || place == count ||
         fail(error, HANSA_DATA_ERROR,
              "in the saved description of the data, 'columns' is missing or wrong");
}

/* Another model could have weights of the same names, but its sizes would all be known. */
static bool is_of_trees(const Type *type, const Safetensors *tensors) {
  return !type->known && ensemble_is_in(tensors);
}

static bool check_values(const char *path, const Safetensors *file, const Type *type,
                         const Dataset *dataset, Arena *arena, Error *error) {
  Ensemble ensemble;
  return is_of_trees(type, file) ? list_features(dataset, arena, &ensemble, error) &&
                                       ensemble_read(path, file, &ensemble, error)
                                 : check_all_finite(path, file, error);
}

Value *model_read(const char *path, const Type *type, const Dataset *dataset, Error *error) {
  Arena arena = {0};
  Safetensors file;
  bool ok = safetensors_read(path, &arena, &file, error) &&
            tensors_check_version(path, &file, error) && check_checksum(path, &file, error) &&
            convert_precision(&file, type, &arena, error) &&
            check_values(path, &file, type, dataset, &arena, error);
  Value *model = ok ? tensors_to_value(path, &file, type, error) : NULL;
  arena_destroy(&arena);
  return model;
}

bool model_view_trees(const char *source, Value *model, const Type *type, const Dataset *dataset,
                      Arena *arena, Ensemble *ensemble, Error *error) {
  *ensemble = (Ensemble){0};
  if (!dataset->keeps_cells) return true;
  Safetensors tensors = {tensors_of(model, type, arena, error), type->leaf_count, NULL, 0};
  return tensors.tensors != NULL &&
         (!is_of_trees(type, &tensors) || (list_features(dataset, arena, ensemble, error) &&
                                           ensemble_read(source, &tensors, ensemble, error)));
}
