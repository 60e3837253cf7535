#include "formats/onnx/tensor.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/claims.h"
#include "base/file.h"

static const DType dtypes[] = {[1] = DTYPE_FLOAT32, DTYPE_UINT8,   DTYPE_INT8,   DTYPE_UINT16,
                               DTYPE_INT16,         DTYPE_INT32,   DTYPE_INT64,  [9] = DTYPE_BOOL,
                               DTYPE_FLOAT16,       DTYPE_FLOAT64, DTYPE_UINT32, DTYPE_UINT64};

int onnx_dtype_code(DType dtype) {
  for (int code = 1; code < (int)COUNT_OF(dtypes); code++)
    if (dtypes[code] == dtype) return code;
  return 0;
}

static const char *external_entry(const Wire__OnnxTensor *message, const char *key) {
  for (size_t i = 0; i < message->n_external_data; i++)
    if (strcmp(message->external_data[i]->key, key) == 0) return message->external_data[i]->value;
  return "";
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

Value *onnx_read_tensor(const Wire__OnnxTensor *message, OnnxExtent extent, const char *path,
                        Error *error) {
  Shape shape = {(size_t)message->data_type < COUNT_OF(dtypes) ? dtypes[message->data_type]
                                                               : DTYPE_INVALID,
                 (int)message->n_dims,
                 {0}};
  if (shape.dtype == DTYPE_INVALID || message->n_dims > MAX_RANK)
    return wire_refuse(error, "the tensor '%s' has a dtype or a rank that Hansa lacks",
                       message->name);
  for (int axis = 0; axis < shape.rank; axis++)
    shape.dims[axis] = message->dims[axis] < 0 ? INT64_MIN : message->dims[axis];
  if (!shape_check(&shape, error)) return NULL;
  if (message->n_external_data > 0) return read_external(message, &shape, path, error);
  if (extent.byte_count > 0 && extent.byte_count == shape_bytes(&shape))
    return read_at(path, (off_t)extent.offset, message->name, &shape, error);
  size_t count = shape_elements(&shape);
  const void *data =
      message->raw_data.len == shape_bytes(&shape) ? (const void *)message->raw_data.data
      : shape.dtype == DTYPE_FLOAT32 && message->n_float_data == count
          ? (const void *)message->float_data
      : shape.dtype == DTYPE_INT64 && message->n_int64_data == count ? message->int64_data
                                                                     : NULL;
  if (count == 0) return value_tensor(&shape, error);
  return data != NULL ? value_tensor_copy(&shape, data, error)
                      : wire_refuse(error, "the tensor '%s' lacks its data", message->name);
}
