/* ONNX models, in and out. docs/models.md lists the operators. */
#ifndef HANSA_FORMATS_ONNX_H
#define HANSA_FORMATS_ONNX_H

#include "lang/lang.h"

/* Gives a struct that stands for a model's module. Its operators are in library/onnx.
 * With `makes_parameters`, its large tensors are parameters, and not literals. */
const Term *onnx_import(Workspace *workspace, Builder *builder, const char *path,
                        bool makes_parameters);

typedef struct {
  const Node *function; /* expanded, of type (<weights,x> -> y) */
  Value *weights;
  const char *output_name;
  const char *description; /* kept in the metadata, as "hansa_data" */
} OnnxExport;

/* Bytes for memory_free. */
char *onnx_export(const OnnxExport *model, size_t *length, Error *error);

#endif
