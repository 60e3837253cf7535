/* Parameters keep large constants, such as a model's frozen weights, out of programs.
 *
 * A parameter leaf has a name, a type and a digest, and borrows its tensor from whoever provided
 * it. Every pass treats it as a constant. A serialised program holds only the name, the type and
 * the digest, so whoever reads one needs a provider of the bytes. */
#ifndef HANSA_IR_PARAMETER_H
#define HANSA_IR_PARAMETER_H

#include "base/list.h"
#include "base/map.h"
#include "ir/node.h"

/* A constant smaller than this costs little as a literal, so only a user makes it a parameter. */
enum { PARAMETER_FROM_BYTES = 16 * 1024 };

/* Parameters are saved as safetensors, which has neither strings nor complex128. */
static inline bool parameter_can_hold(DType dtype) {
  return dtype != DTYPE_STRING && dtype != DTYPE_COMPLEX128;
}

/* A parameter's digest covers the name of its dtype with a NUL, its rank and sizes as 64-bit
 * numbers, and then its bytes. This starts a hash with all but the bytes. */
void parameter_hash_begin(Hash *hash, const Shape *shape);
Digest parameter_digest(const Value *tensor);

/* `find` gives a tensor that it has checked against the digest. If it has none, it fails. */
typedef struct {
  Value *(*find)(void *state, const char *name, const Digest *digest, Error *error);
  void *state;
} ParameterProvider;

/* Parameters in the order that they were added, with each pair of name and digest once. It borrows
 * them. Start from {0}. */
typedef struct {
  LIST(const FrozenTensor *) list;
  Map keys;
  Arena arena;
} ParameterSet;

bool parameter_set_add(ParameterSet *set, const FrozenTensor *frozen, Error *error);
/* Adds all that the node uses. A NULL node uses none. */
bool parameter_set_add_used(ParameterSet *set, const Node *node, Error *error);
/* Refuses a tensor that no longer has its digest, as when a host writes to memory that it lent. */
bool parameter_set_check(const ParameterSet *set, Error *error);
void parameter_set_destroy(ParameterSet *set);

/* NAME#DIGEST, which tells apart two parameters of one name. It lives in the arena. */
const char *parameter_key(const char *name, const Digest *digest, Arena *arena, Error *error);
bool node_has_parameters(const Node *node);

#endif
