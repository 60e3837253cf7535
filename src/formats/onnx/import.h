/* An ONNX file that has been loaded, as the parts of the importer share it. operators.c matches its
 * nodes with the library's functions, weights.c sorts its tensors, and walk.c applies its graph. */
#ifndef HANSA_FORMATS_ONNX_IMPORT_H
#define HANSA_FORMATS_ONNX_IMPORT_H

#include <string.h>

#include "formats/onnx/model.h"
#include "lang/lang.h"

/* Named tensors, which become a struct. */
typedef struct {
  LIST(const char *) names;
  LIST(const Term *) values;
  Map known;
} NamedTerms;

typedef struct {
  Workspace *workspace;
  Builder *builder;
  OnnxModel model;
  bool makes_parameters;
  const Term *library;
  Map operators;    /* by type, to Operator */
  Map initializers; /* by name, to terms */
  Map untrained;    /* the names of those that keep the file's values */
  NamedTerms weights, statistics;
  size_t steps; /* those of the library's that the builder does not count */
} Import;

static inline void *import_find(const Map *map, const char *name) {
  return map_get_bytes(map, name, strlen(name));
}

/* False if the value is NULL. */
static inline bool import_put(Import *import, Map *map, const char *name, const void *value) {
  return value != NULL &&
         map_put_bytes(map, name, strlen(name), (void *)value, import->builder->error);
}

static inline bool node_is(const Wire__OnnxNode *node, const char *type) {
  return strcmp(node->op_type, type) == 0;
}

/* ---- operators.c ---- */

/* A function of the library. library/onnx/onnx.hansa says what its parameters' names mean. */
typedef struct {
  const Term *function;
  size_t input_count; /* the parameters before `node` */
  bool is_variadic, keeps_halves;
} Operator;

/* Finds each node's operator. Refuses, in one message, all that the library lacks. */
bool onnx_match_operators(Import *import);
/* The name of the parameter that takes a node's input. */
const char *onnx_input_parameter(const Import *import, const Wire__OnnxNode *node, size_t input);

/* ---- weights.c ---- */

const Term *onnx_tensor_term(Import *import, const Wire__OnnxTensor *message, OnnxExtent extent);
/* Fills the initializers, the weights and the statistics. A saved run relies on their order. */
bool onnx_sort_initializers(Import *import);
/* An exporter stores parameters that happen to be equal once, and copies them with Identity. */
bool onnx_is_copy(const Import *import, const Wire__OnnxNode *node);

enum { ONNX_FIRST_STATISTIC = 3 };
static inline bool onnx_is_statistic(const Wire__OnnxNode *node, size_t input) {
  return input >= ONNX_FIRST_STATISTIC && node_is(node, "BatchNormalization");
}

/* ---- walk.c ---- */

/* The function `graph(inputs, weights, statistics, setting)`, which onnx_model.hansa calls. */
const Term *onnx_graph_function(Import *import);

#endif
