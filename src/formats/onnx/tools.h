/* The functions in C that the library's ONNX modules call. onnx_values.hansa wraps most of them. */
#ifndef HANSA_FORMATS_ONNX_TOOLS_H
#define HANSA_FORMATS_ONNX_TOOLS_H

#include "formats/onnx/probe.h"
#include "lang/lang.h"

/* A struct of `sizes`, `values`, `dtype` and `characters`. They borrow the probe. */
const Term *onnx_operator_tools(Workspace *workspace, Probe *probe);
/* A struct of `attempt` and `forget_rows`. */
const Term *onnx_model_tools(Workspace *workspace, Builder *builder);

const Term *onnx_integer_list(Workspace *workspace, Builder *builder, const int64_t *integers,
                              size_t count);

#endif
