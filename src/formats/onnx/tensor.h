/* Tensors and dtypes in ONNX's messages. */
#ifndef HANSA_FORMATS_ONNX_TENSOR_H
#define HANSA_FORMATS_ONNX_TENSOR_H

#include "formats/wire/wire.h"
#include "onnx.pb-c.h"

enum { ONNX_FLOAT = 1, ONNX_INT = 2, ONNX_STRING = 3, ONNX_TENSOR = 4, ONNX_GRAPH = 5 };
enum { ONNX_FLOATS = 6, ONNX_INTS = 7, ONNX_STRINGS = 8 };

/* 0 if ONNX has no such dtype. */
int onnx_dtype_code(DType dtype);
/* DTYPE_INVALID if Hansa has no such dtype. */
DType onnx_dtype(int64_t code);

/* The value of a key, or "". */
const char *onnx_entry(Wire__OnnxEntry *const *entries, size_t count, const char *key);

/* Where a tensor's raw_data lies in the model's file. It is empty if the message has the data. */
typedef struct {
  size_t offset, byte_count;
} OnnxExtent;

/* `path` is the model's. Data that is kept outside the model is read from beside it. */
Value *onnx_read_tensor(const Wire__OnnxTensor *message, OnnxExtent extent, const char *path,
                        Error *error);

#endif
