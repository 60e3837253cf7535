/* Reads an ONNX file's message, and leaves the bytes of its large initializers in the file.
 * protobuf-c copies all that it unpacks, so they would otherwise be in memory several times. */
#ifndef HANSA_FORMATS_ONNX_MODEL_H
#define HANSA_FORMATS_ONNX_MODEL_H

#include "formats/onnx/tensor.h"

typedef struct {
  const char *path;
  const Wire__OnnxGraph *graph; /* it has an output */
  const OnnxExtent *extents;    /* for each initializer, what was left in the file */
  int64_t opset;                /* of the standard operators */
} OnnxModel;

enum { ONNX_LATEST_OPSET = 29 };

bool onnx_is_standard_domain(const char *domain);

/* The results live in the arena. */
bool onnx_read_model(const char *path, Arena *arena, OnnxModel *model, Error *error);

#endif
