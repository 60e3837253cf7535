#include "base/file.h"
#include "base/memory.h"
#include "formats/parameter_file.h"
#include "formats/protobuf.h"

bool protobuf_write_file(const char *path, Types *types, const Node *node, Error *error) {
  size_t length = 0;
  char *bytes = protobuf_from_node(types, node, &length, error);
  bool ok = bytes != NULL && file_replace(path, bytes, length, error);
  memory_free(bytes);
  return ok;
}

bool protobuf_save_program(const char *path, Types *types, const Node *node, Error *error) {
  ParameterSet used = {0};
  const char *beside = parameter_file_beside(path, &used.arena, error);
  bool ok = beside != NULL && parameter_set_add_used(&used, node, error) &&
            parameter_file_write(beside, &used, error) &&
            protobuf_write_file(path, types, node, error);
  parameter_set_destroy(&used);
  return ok;
}

const Node *protobuf_read_file(Builder *builder, const char *path, Resolver resolver) {
  if (resolver.parameters == NULL)
    resolver.parameters = parameter_file_provider_for(path, builder->arena, builder->error);
  if (resolver.parameters == NULL) return NULL;
  size_t length = 0;
  char *bytes = file_read(path, MAX_PROTOBUF_BYTES, &length, builder->error);
  const Node *lambda = bytes != NULL ? protobuf_to_lambda(builder, bytes, length, &resolver) : NULL;
  if (bytes != NULL && lambda == NULL) error_add_note(builder->error, "in '%s'", path);
  memory_free(bytes);
  return lambda;
}
