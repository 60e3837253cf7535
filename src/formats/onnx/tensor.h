/* Tensors and dtypes in ONNX's messages. */
#ifndef HANSA_FORMATS_ONNX_TENSOR_H
#define HANSA_FORMATS_ONNX_TENSOR_H

#include "formats/wire/wire.h"
#include "onnx.pb-c.h"

enum { ONNX_FLOAT = 1, ONNX_INT = 2, ONNX_STRING = 3, ONNX_TENSOR = 4, ONNX_INTS = 7 };

/* 0 if ONNX has no such dtype. */
int onnx_dtype_code(DType dtype);
/* Data that is kept outside the model is read from beside `path`. */
Value *onnx_read_tensor(const Wire__OnnxTensor *message, const char *path, Error *error);

#endif
