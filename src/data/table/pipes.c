#include "data/table/pipes.h"

#include "base/file.h"
#include "data/readers/stream.h"

static Value *read_all(const char *path, Error *error) {
  Stream stream;
  LIST(char) bytes = {0};
  bool ok = stream_open(&stream, path, error);
  for (size_t count = TEXT_CHUNK_BYTES; ok && count == TEXT_CHUNK_BYTES; bytes.count += count)
    ok = list_reserve(&bytes, bytes.count + TEXT_CHUNK_BYTES, error) &&
         stream_read(&stream, bytes.items + bytes.count, TEXT_CHUNK_BYTES, &count, error);
  stream_close(&stream);
  Value *tensor =
      ok ? value_tensor_copy(&(Shape){DTYPE_UINT8, 1, {(int64_t)bytes.count}}, bytes.items, error)
         : NULL;
  memory_free(bytes.items);
  return tensor;
}

bool pipes_read(Pipes *pipes, const char *path, const Value **bytes, Error *error) {
  if ((*bytes = attached_tensor(&pipes->contents, path)) != NULL || file_is_regular(path))
    return true;
  Value *tensor = read_all(path, error);
  bool ok = tensor != NULL &&
            attachments_put(&pipes->contents, path, (Attachment){.tensor = tensor}, error);
  *bytes = tensor;
  value_release(tensor);
  return ok;
}
