#include "programs/parameters.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/onnx.h"
#include "formats/parameter_file.h"

static const Term *recall(const Parameters *parameters, const char *key) {
  return map_get_bytes(&parameters->terms, key, strlen(key));
}

/* The key lives in the arena. NULL gives NULL. */
static const Term *remember(Parameters *parameters, const char *key, const Term *term) {
  return term != NULL && map_put_bytes(&parameters->terms, key, strlen(key), (void *)term,
                                       parameters->builder->error)
             ? term
             : NULL;
}

/* `use` keeps the terms of one file apart, should it be read in two ways. */
static const char *key_of_file(Builder *builder, const char *use, const char *path) {
  char *real = realpath(path, NULL);
  Text key = {0};
  text_add(&key, "%s %s", use, real != NULL ? real : path);
  free(real);
  return arena_take(builder->arena, text_finish(&key, builder->error), builder->error);
}

/* ---- The built-in ---- */

/* A parameter is named FILE:TENSOR, with no folder, so that a program's digest can move with it. */
static const Term *map_parameter(Parameters *parameters, const MappedTensors *file,
                                 const NamedTensor *tensor, const char *prefix, const char *field) {
  Builder *builder = parameters->builder;
  Text text = {0};
  text_add(&text, "%s%s", prefix, field);
  char *name = text_finish(&text, builder->error);
  Value *value = name != NULL ? mapped_tensor_value(file, tensor, builder->error) : NULL;
  const Node *node =
      value != NULL
          ? node_parameter(builder, &(FrozenTensor){name, mapped_tensor_digest(tensor), value})
          : NULL;
  value_release(value);
  memory_free(name);
  return node != NULL && parameter_set_add(&parameters->read, node->frozen, builder->error)
             ? term_node(parameters->workspace, node)
             : NULL;
}

/* A run's copy holds other parameters too, and the names in it have their prefix already. */
static const Term *map_struct(Parameters *parameters, const MappedTensors *file, const char *prefix,
                              bool is_copy) {
  Builder *builder = parameters->builder;
  const Safetensors *contents = &file->contents;
  const Term **items = builder_allocate(builder, contents->tensor_count + 1, sizeof *items);
  const char **names = builder_allocate(builder, contents->tensor_count + 1, sizeof *names);
  size_t count = 0, skipped = is_copy ? strlen(prefix) : 0;
  for (size_t i = 0; i < contents->tensor_count && !builder_failed(builder); i++) {
    const NamedTensor *tensor = &contents->tensors[i];
    if (strncmp(tensor->name, prefix, skipped) != 0) continue;
    names[count] = tensor->name + skipped;
    items[count] = map_parameter(parameters, file, tensor, prefix, names[count]);
    count++;
  }
  return term_struct(parameters->workspace, items, names, count);
}

/* NULL, with no error, unless the resumed run has a copy of the file. */
static const Term *map_saved_copy(Parameters *parameters, const char *prefix) {
  Builder *builder = parameters->builder;
  if (parameters->resumed == NULL) return NULL;
  Path path = file_path(parameters->resumed, PARAMETER_FILE_NAME);
  const MappedTensors *file = access(path.text, F_OK) == 0
                                  ? parameter_file_open(path.text, builder->arena, builder->error)
                                  : NULL;
  const Term *term = file != NULL ? map_struct(parameters, file, prefix, true) : NULL;
  return term != NULL && term->count > 0 ? term : NULL;
}

static const Term *map_file(Parameters *parameters, const char *path) {
  Builder *builder = parameters->builder;
  const char *slash = strrchr(path, '/');
  Text text = {0};
  text_add(&text, "%s:", slash != NULL ? slash + 1 : path);
  const char *prefix =
      arena_take(builder->arena, text_finish(&text, builder->error), builder->error);
  if (prefix == NULL) return NULL;
  if (access(path, F_OK) == 0) {
    const MappedTensors *file = mapped_tensors_open(path, builder->arena, builder->error);
    return file != NULL ? map_struct(parameters, file, prefix, false) : NULL;
  }
  const Term *copy = map_saved_copy(parameters, prefix);
  if (copy != NULL) return copy;
  builder_fail(builder, "import", "there is no file '%s'", path);
  return builder_hint(builder, "the path starts from the folder of the file that calls parameters");
}

static const Term *read_file(void *state, const char *path) {
  Parameters *parameters = state;
  Builder *builder = parameters->builder;
  const char *key = key_of_file(builder, "safetensors", path);
  const Term *term = key != NULL ? recall(parameters, key) : NULL;
  if (key != NULL && term == NULL) term = remember(parameters, key, map_file(parameters, path));
  if (term == NULL) error_locate(builder->error, builder->span);
  return term;
}

void parameters_start(Parameters *parameters, Builder *builder, Workspace *workspace) {
  *parameters = (Parameters){builder, .workspace = workspace};
  workspace_read_parameters_with(workspace, read_file, parameters);
}

void parameters_destroy(Parameters *parameters) {
  map_destroy(&parameters->terms);
  parameter_set_destroy(&parameters->read);
  parameter_set_destroy(&parameters->lent);
}

void parameters_use_for_training(Parameters *parameters, const char *resumed) {
  parameters->is_training = true;
  parameters->resumed = resumed;
}

/* ---- Other sources ---- */

const Term *parameters_lend(Parameters *parameters, const char *name, Value *tensor) {
  Builder *builder = parameters->builder;
  if (tensor->kind != VALUE_TENSOR || !parameter_can_hold(tensor->dtype)) {
    builder_fail(builder, "type",
                 "the parameter '%s' must be a tensor, and not of str or complex128", name);
    return builder_hint(builder, "make it an ordinary constant");
  }
  FrozenTensor frozen = {name, parameter_digest(tensor), tensor};
  const char *key = parameter_key(name, &frozen.digest, builder->arena, builder->error);
  if (key == NULL) return NULL;
  const Term *known = recall(parameters, key);
  if (known != NULL) return known;
  const Node *node = node_parameter(builder, &frozen);
  return node != NULL && parameter_set_add(&parameters->lent, node->frozen, builder->error)
             ? remember(parameters, key, term_node(parameters->workspace, node))
             : NULL;
}

bool parameters_check_lent(const Parameters *parameters) {
  return parameter_set_check(&parameters->lent, parameters->builder->error);
}

const Term *parameters_import_onnx(Parameters *parameters, const char *path) {
  Builder *builder = parameters->builder;
  const char *key = builder_failed(builder) ? NULL : key_of_file(builder, "onnx", path);
  if (key == NULL) return NULL;
  const Term *known = recall(parameters, key);
  return known != NULL
             ? known
             : remember(parameters, key,
                        onnx_import(parameters->workspace, builder, path, parameters->is_training));
}

/* ---- Runs ---- */

Digest parameters_extend_digest(const Parameters *parameters, Digest text) {
  if (parameters->read.list.count == 0) return text;
  Hash hash;
  hash_begin(&hash);
  hash_add_text(&hash, text.text);
  for (size_t i = 0; i < parameters->read.list.count; i++) {
    hash_add_text(&hash, parameters->read.list.items[i]->name);
    hash_add_text(&hash, parameters->read.list.items[i]->digest.text);
  }
  return hash_finish(&hash);
}

static bool is_kept(const Attachments *kept, const FrozenTensor *parameter) {
  for (size_t i = 0; kept != NULL && i < kept->count; i++)
    if (attachment_is_parameter(&kept->items[i]) &&
        kept->items[i].tensor->data == parameter->tensor->data)
      return true;
  return false;
}

bool parameters_save(const Parameters *parameters, Value *const *computations, size_t count,
                     const Attachments *kept, const char *folder, Error *error) {
  ParameterSet all = {0}, saved = {0};
  bool ok = true;
  for (size_t i = 0; ok && i < parameters->read.list.count; i++)
    ok = parameter_set_add(&all, parameters->read.list.items[i], error);
  for (size_t i = 0; ok && i < count; i++)
    ok = computations[i] == NULL ||
         parameter_set_add_used(&all, computation_node(computations[i]), error);
  for (size_t i = 0; ok && i < all.list.count; i++)
    ok = is_kept(kept, all.list.items[i]) || parameter_set_add(&saved, all.list.items[i], error);
  ok = ok && parameter_file_write(file_path(folder, PARAMETER_FILE_NAME).text, &saved, error);
  parameter_set_destroy(&saved);
  parameter_set_destroy(&all);
  return ok;
}
