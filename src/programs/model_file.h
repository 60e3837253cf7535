/* Saves and loads models and states as safetensors files. In a model, <weights=...,statistics=...>,
 * a weight is named by its path, as in "0.kernel". The path of a statistic starts with
 * "statistics". */
#ifndef HANSA_PROGRAMS_MODEL_FILE_H
#define HANSA_PROGRAMS_MODEL_FILE_H

#include "data/dataset.h"
#include "formats/ensemble.h"
#include "values/value.h"

/* Every type here holds only tensors of known shapes, but for a first axis that grows. */
bool type_is_storable(const Type *type);

/* The value's leaves, named by path, in the arena and with room for one more. They borrow the
 * value's data. With no value, they have only names and shapes. */
NamedTensor *tensors_of(Value *value, const Type *type, Arena *arena, Error *error);
/* The reverse. `path` is for messages. The file must hold exactly the type's tensors. */
Value *tensors_to_value(const char *path, const Safetensors *file, const Type *type, Error *error);

/* Refuses a version that this one cannot read. A file from another tool has none. */
bool tensors_check_version(const char *path, const Safetensors *file, Error *error);
extern const Metadatum tensors_version;

/* `more` is further metadata, if its key is not NULL. A model that grows gets a checksum, since its
 * shapes could not show that it had lost a part. */
bool model_write(const char *path, Value *model, const Type *type, Metadatum more, Error *error);
/* Trees are checked, and against the data set's features unless that is NULL. */
Value *model_read(const char *path, const Type *type, const Dataset *dataset, Error *error);

/* Checks a model and views it as trees, whose features live in the arena. They are left NULL if it
 * is another kind of model, or does not read cells. `source` is for messages. */
bool model_view_trees(const char *source, Value *model, const Type *type, const Dataset *dataset,
                      Arena *arena, Ensemble *ensemble, Error *error);

#endif
