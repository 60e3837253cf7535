#include "base/file.h"
#include "base/memory.h"
#include "formats/protobuf.h"

bool protobuf_write_file(const char *path, Types *types, const Node *node, Error *error) {
  size_t length = 0;
  char *bytes = protobuf_from_node(types, node, &length, error);
  bool ok = bytes != NULL && file_replace(path, bytes, length, error);
  memory_free(bytes);
  return ok;
}

const Node *protobuf_read_file(Builder *builder, const char *path, const Resolver *resolver) {
  size_t length = 0;
  char *bytes = file_read(path, MAX_PROTOBUF_BYTES, &length, builder->error);
  const Node *lambda = bytes != NULL ? protobuf_to_lambda(builder, bytes, length, resolver) : NULL;
  if (bytes != NULL && lambda == NULL) error_add_note(builder->error, "in '%s'", path);
  memory_free(bytes);
  return lambda;
}
