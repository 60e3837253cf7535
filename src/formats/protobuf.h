/* Types, computations and values in the protobuf encoding of federated_language. docs/formats.md
 * has the details. The bytes that are read need not be trusted. */
#ifndef HANSA_FORMATS_PROTOBUF_H
#define HANSA_FORMATS_PROTOBUF_H

#include "ir/parameter.h"

enum { MAX_PROTOBUF_BYTES = 2000 * 1000 * 1000, MAX_PROTOBUF_DEPTH = 1024 };

/* Each gives bytes for memory_free. */
char *protobuf_from_type(const Type *type, size_t *length, Error *error);
char *protobuf_from_value(Value *value, const Type *type, size_t *length, Error *error);
/* The node is closed, and of any form. A parameter is written as its name and its digest. */
char *protobuf_from_node(Types *types, const Node *node, size_t *length, Error *error);
/* The same with a literal for each use of a parameter, so that the bytes need no provider. */
char *protobuf_from_node_embedding(Types *types, const Node *node, size_t *length, Error *error);

const Type *protobuf_to_type(Types *types, const void *bytes, size_t length, Error *error);
/* Gives a value of that type, or fails. */
Value *protobuf_to_value(const void *bytes, size_t length, const Type *type, Error *error);

/* Gives a reader what a program only names. Each member is optional. */
typedef struct {
  /* Sets `run`, `state` and `pure` on the externals whose name it knows. The arena may be given
   * what they need to keep. */
  bool (*resolve)(void *state, Arena *arena, External *external, const Type *type, Error *error);
  void *state;
  const ParameterProvider *parameters;
  bool only_shows; /* the program will not run, so a parameter is read as an external */
} Resolver;

/* Gives a closed, type-checked node, in the form that it was written. The resolver may be NULL. */
const Node *protobuf_to_node(Builder *builder, const void *bytes, size_t length,
                             const Resolver *resolver);
/* The same for a program, as a lambda. A computation that is no function becomes one with no
 * parameter. */
const Node *protobuf_to_lambda(Builder *builder, const void *bytes, size_t length,
                               const Resolver *resolver);

/* The same through files. Writing is atomic, and leaves the caller to save the parameters in the
 * folder's parameter file. */
bool protobuf_write_file(const char *path, Types *types, const Node *node, Error *error);
/* Writes a program that stands alone, with any parameters in a file of its own beside it. */
bool protobuf_save_program(const char *path, Types *types, const Node *node, Error *error);
/* With no provider, it maps the parameters from either kind of file. */
const Node *protobuf_read_file(Builder *builder, const char *path, Resolver resolver);

#endif
