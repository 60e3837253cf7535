/* The messages of proto/computation.proto, and what their readers and writers share. */
#ifndef HANSA_FORMATS_WIRE_WIRE_H
#define HANSA_FORMATS_WIRE_WIRE_H

#include <computation.pb-c.h>

#include "base/list.h"
#include "base/map.h"
#include "formats/protobuf.h"

/* What an external is called when it is one of these arms of a Computation, or Hansa's own. */
#define WIRE_TENSORFLOW "federated_language.TensorFlow"
#define WIRE_XLA "federated_language.Xla"
#define WIRE_LOCAL_FUNCTION "hansa/LocalFunction"
#define WIRE_PARAMETER "hansa/Parameter"
/* What a host is asked for: a tf.data graph's sequence, and the function that makes such a graph.
 */
#define WIRE_DATASET "tensorflow.Dataset"
#define WIRE_DATASET_TO_GRAPH "tensorflow.DatasetToGraph"
#define WIRE_CLIENT_REQUEST "hansa/Recipe"
/* In the second, a reference may lack its type. It is written only where one does. */
enum { FIRST_LOCAL_FUNCTION_VERSION = 1, LOCAL_FUNCTION_VERSION = 2 };

/* ---- Reading ---- */

/* Checks the size and the depth first. The message is for wire_free, which accepts NULL. */
void *wire_unpack(const ProtobufCMessageDescriptor *kind, const void *bytes, size_t length,
                  Error *error);
void wire_free(void *message);
/* Reports a message that decodes but makes no sense. Gives NULL. */
void *wire_refuse(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* What is left to read of a message. */
typedef struct {
  const uint8_t *at, *end;
} WireBytes;

/* The low three bits of a field's key. */
enum { WIRE_VARINT = 0, WIRE_FIXED_64 = 1, WIRE_DELIMITED = 2, WIRE_FIXED_32 = 5 };

/* Takes one field without decoding it. False if it is malformed. A varint has no contents. */
bool wire_take_field(WireBytes *bytes, uint64_t *key, WireBytes *contents);

bool wire_read_digest(const char *text, Digest *digest, Error *error);
/* The dtype and the sizes, which must be known. */
bool wire_read_shape(int32_t dtype, const Wire__ArrayShape *sizes, Shape *shape, Error *error);
/* A message that is absent is refused. */
const Placement *wire_read_placement(Types *types, const Wire__Uri *message, Error *error);
const Type *wire_read_type(Types *types, const Wire__Type *message, Error *error);
Value *wire_read_array(const Wire__Array *message, Error *error);
/* Gives a value of that type, or fails. The host, which may be NULL, reads tf.data graphs. */
Value *wire_read_value(const Wire__Value *message, const Type *type, const Resolver *host,
                       Error *error);

/* ---- Writing ---- */

/* Messages live in the arena, and borrow names and data. Failure is sticky, as a builder's is.
 * Start from {.error = error}, with the error clear. */
typedef struct {
  Arena arena;
  Map types;            /* to their messages, which are shared */
  Types *table;         /* optional: with it, a value may hold computations and references */
  const Resolver *host; /* optional, with `table`: it may write sequences as tf.data graphs */
  Error *error;
} Packer;

static inline bool packer_failed(const Packer *packer) { return packer->error->status != HANSA_OK; }
void *packer_allocate(Packer *packer, size_t count, size_t size);
/* An empty message of that kind. */
void *packer_message(Packer *packer, const ProtobufCMessageDescriptor *kind);
#define new_message(packer, kind) packer_message(packer, &wire__##kind##__descriptor)
/* Bytes for memory_free. */
char *packer_pack(Packer *packer, const void *message, size_t *length);
/* The same, and then frees all that the packer holds. */
char *packer_finish(Packer *packer, const void *message, size_t *length);
void packer_destroy(Packer *packer);

Wire__Uri *wire_write_uri(Packer *packer, const char *uri);
Wire__Type *wire_write_type(Packer *packer, const Type *type);
/* With `raw`, a tensor that is neither a scalar nor strings goes as its bytes, not as a list. */
Wire__Array *wire_write_array(Packer *packer, const Value *tensor, bool raw);
Wire__Value *wire_write_value(Packer *packer, Value *value, const Type *type);

/* ---- Names ---- */

/* What each name means at one point of a computation. Start from {0}. Names are borrowed. */
typedef struct {
  Map meanings;
  LIST(struct Shadow) shadows;
} NameScope;

bool names_bind(NameScope *scope, const char *name, const Variable *variable, Error *error);
/* NULL if the name is not in scope. */
const Variable *names_find(const NameScope *scope, const char *name);
/* Undoes the bindings made since shadows.count was `mark`. */
void names_restore(NameScope *scope, size_t mark);
void names_destroy(NameScope *scope);

#endif
