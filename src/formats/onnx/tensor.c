#include "formats/onnx/tensor.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/claims.h"
#include "base/file.h"

static const DType dtypes[] = {
    [1] = DTYPE_FLOAT32, DTYPE_UINT8,  DTYPE_INT8,           DTYPE_UINT16,  DTYPE_INT16,
    DTYPE_INT32,         DTYPE_INT64,  [9] = DTYPE_BOOL,     DTYPE_FLOAT16, DTYPE_FLOAT64,
    DTYPE_UINT32,        DTYPE_UINT64, [16] = DTYPE_BFLOAT16};

int onnx_dtype_code(DType dtype) {
  for (int code = 1; code < (int)COUNT_OF(dtypes); code++)
    if (dtypes[code] == dtype) return code;
  return 0;
}

DType onnx_dtype(int64_t code) {
  return (uint64_t)code < COUNT_OF(dtypes) ? dtypes[code] : DTYPE_INVALID;
}

const char *onnx_entry(Wire__OnnxEntry *const *entries, size_t count, const char *key) {
  for (size_t i = 0; i < count; i++)
    if (strcmp(entries[i]->key, key) == 0) return entries[i]->value;
  return "";
}

static const char *external_entry(const Wire__OnnxTensor *message, const char *key) {
  return onnx_entry(message->external_data, message->n_external_data, key);
}

/* One call of pread gives at most 2 GB. */
static bool read_fully(int file, char *bytes, off_t size, off_t offset) {
  for (ssize_t done = 0, count; done < size; done += count)
    if ((count = pread(file, bytes + done, (size_t)(size - done), offset + done)) <= 0)
      return false;
  return true;
}

static Value *read_at(const char *path, off_t offset, const char *name, const Shape *shape,
                      Error *error) {
  off_t size = (off_t)shape_bytes(shape);
  if (!claims_check_read(path, error)) return NULL;
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  Value *tensor = NULL;
  if (file < 0)
    file_error("open", path, error);
  else if (offset < 0 || lseek(file, 0, SEEK_END) - size < offset)
    wire_refuse(error, "'%s' is too short to hold '%s'", path, name);
  else if ((tensor = value_tensor(shape, error)) != NULL &&
           !read_fully(file, tensor->data, size, offset)) {
    file_error("read", path, error);
    value_release(tensor);
    tensor = NULL;
  }
  if (file >= 0) close(file);
  return tensor;
}

static Value *read_external(const Wire__OnnxTensor *message, const Shape *shape, const char *model,
                            Error *error) {
  const char *name = external_entry(message, "location"), *slash = strrchr(model, '/');
  if (strchr(name, '/') != NULL)
    return wire_refuse(error, "the data of '%s' must be in a file beside the model, not '%s'",
                       message->name, name);
  Text built = {0};
  text_add(&built, "%.*s%s", slash != NULL ? (int)(slash + 1 - model) : 0, model, name);
  char *path = text_finish(&built, error);
  if (path == NULL) return NULL;
  off_t offset = strtoll(external_entry(message, "offset"), NULL, 10);
  Value *tensor = read_at(path, offset, message->name, shape, error);
  memory_free(path);
  return tensor;
}

/* Each dtype is listed in one field of the message, whose numbers may be wider than it is. */
static Value *read_listed(const Wire__OnnxTensor *message, const Shape *shape, Error *error) {
  struct Field {
    const void *numbers;
    size_t count, width;
  } field = {message->int32_data, message->n_int32_data, 4};
  if (shape->dtype == DTYPE_FLOAT32)
    field = (struct Field){message->float_data, message->n_float_data, 4};
  if (shape->dtype == DTYPE_FLOAT64)
    field = (struct Field){message->double_data, message->n_double_data, 8};
  if (shape->dtype == DTYPE_INT64)
    field = (struct Field){message->int64_data, message->n_int64_data, 8};
  if (shape->dtype == DTYPE_UINT32 || shape->dtype == DTYPE_UINT64)
    field = (struct Field){message->uint64_data, message->n_uint64_data, 8};
  if (field.count != shape_elements(shape))
    return wire_refuse(error, "the tensor '%s' lacks its data", message->name);
  Value *tensor = value_tensor(shape, error);
  size_t size = dtype_size(shape->dtype);
  for (size_t i = 0; tensor != NULL && i < field.count; i++)
    memcpy((char *)tensor->data + i * size, (const char *)field.numbers + i * field.width, size);
  return tensor;
}

static Value *read_data(const Wire__OnnxTensor *message, const Shape *shape, OnnxExtent extent,
                        const char *path, Error *error) {
  if (message->n_external_data > 0) return read_external(message, shape, path, error);
  if (extent.byte_count > 0 && extent.byte_count == shape_bytes(shape))
    return read_at(path, (off_t)extent.offset, message->name, shape, error);
  if (message->raw_data.len > 0 && message->raw_data.len == shape_bytes(shape))
    return value_tensor_copy(shape, message->raw_data.data, error);
  return read_listed(message, shape, error);
}

Value *onnx_read_tensor(const Wire__OnnxTensor *message, OnnxExtent extent, const char *path,
                        Error *error) {
  Shape shape = {onnx_dtype(message->data_type), (int)message->n_dims, {0}};
  if (shape.dtype == DTYPE_INVALID || message->n_dims > MAX_RANK)
    return wire_refuse(error, "the tensor '%s' has a dtype or a rank that Hansa lacks",
                       message->name);
  for (int axis = 0; axis < shape.rank; axis++)
    shape.dims[axis] = message->dims[axis] < 0 ? INT64_MIN : message->dims[axis];
  Value *tensor =
      shape_check(&shape, error) ? read_data(message, &shape, extent, path, error) : NULL;
  /* Kernels rely on a bool being 0 or 1. */
  for (size_t i = 0; tensor != NULL && shape.dtype == DTYPE_BOOL && i < tensor->count; i++)
    ((uint8_t *)tensor->data)[i] = ((uint8_t *)tensor->data)[i] != 0;
  return tensor;
}
