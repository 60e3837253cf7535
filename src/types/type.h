/* Types. They are immutable and interned, so equivalent types of one table are the same pointer. */
#ifndef HANSA_TYPES_TYPE_H
#define HANSA_TYPES_TYPE_H

#include "types/shape.h"

/* These bound every walk over a type or a value. Size counts a shared part each time it occurs. */
enum { MAX_TYPE_DEPTH = 64, MAX_TYPE_SIZE = 200000 };

/* The most names in a placement such as REGIONS.HOSPITALS.DEVICES. */
enum { MAX_PLACEMENT_DEPTH = 8 };

typedef struct Placement {
  const char *name, *uri;
  bool all_equal; /* the default */
  /* Where its aggregations arrive: SERVER, or HOSPITALS for HOSPITALS.DEVICES. NULL for SERVER, and
   * for a name that breaks `placement_name_rule`, which as in TFF may occur only in types. */
  const struct Placement *outer;
  /* The placement with its first name left out, if it has several. */
  const struct Placement *rest;
} Placement;

extern const Placement placement_clients, placement_server;
/* A hint. */
extern const char placement_name_rule[];

static inline bool placement_is_custom(const Placement *placement) {
  return placement != &placement_clients && placement != &placement_server;
}
/* Whether a program can compute there. */
static inline bool placement_runs(const Placement *placement) {
  return placement->outer != NULL || placement == &placement_server;
}
/* At any depth. Every other placement that runs is inside SERVER. Either may be NULL. */
bool placement_is_inside(const Placement *inner, const Placement *outer);

typedef enum {
  TYPE_TENSOR,
  TYPE_STRUCT,
  TYPE_SEQUENCE,
  TYPE_FUNCTION,
  TYPE_FEDERATED,
  TYPE_PLACEMENT
} TypeKind;

typedef struct Type Type;

typedef struct {
  const char *name; /* NULL if there is none */
  const Type *type;
  size_t first_leaf; /* set by type_struct */
} Field;

/* Members that belong to another kind are zero. */
struct Type {
  TypeKind kind;
  unsigned kinds, dtypes; /* bit masks of all that occurs in it, itself included */
  bool known;             /* every tensor in it has a known shape */
  bool custom;            /* a custom placement occurs in it */
  size_t depth, size;
  size_t leaf_count; /* a leaf is whatever is not a struct */
  Shape shape;
  size_t count;
  const Field *fields;
  const Type *member; /* of a federated type, or the element of a sequence */
  /* Of the items in a value of either kind. That is the member, except that a value of {T}@A.B has
   * an item of {T}@B for each participant of A. */
  const Type *item;
  const Type *parameter, *result; /* a function may have no parameter */
  const Placement *placement;
  bool all_equal;
  uint64_t serial; /* no other type of this process ever has it, even at the same address */
};

/* Owns types, and is thread-safe. */
typedef struct Types Types;

Types *types_create(Error *error);
void types_destroy(Types *types);
/* The placement of that name: CLIENTS, SERVER, or a custom one, whose uri is its name. */
const Placement *types_placement(Types *types, const char *name, size_t length, Error *error);

/* A NULL part gives NULL and leaves the error alone, so constructors nest. Names are copied. */
const Type *type_tensor(Types *types, const Shape *shape, Error *error);
const Type *type_scalar(Types *types, DType dtype, Error *error);
const Type *type_struct(Types *types, const Field *fields, size_t count, Error *error);
const Type *type_pair(Types *types, const Type *first, const Type *second, Error *error);
const Type *type_sequence(Types *types, const Type *element, Error *error);
/* A NULL parameter means that there is none. */
const Type *type_function(Types *types, const Type *parameter, const Type *result, Error *error);
const Type *type_federated(Types *types, const Type *member, const Placement *placement,
                           bool all_equal, Error *error);
const Type *type_placement(Types *types, Error *error);

bool type_accepts(const Type *target, const Type *source);
/* The index of the field of that name, or the struct's count. */
size_t type_find_field(const Type *type, const char *name);
/* Writes the leaf_count leaves, left to right. */
void type_leaves(const Type *type, const Type **leaves);
const Type *type_leaf(const Type *type, size_t index);

/* Whether a value at that placement, or at one whose name continues it, occurs anywhere in it. */
bool type_holds_placement(const Type *type, const Placement *placement);

static inline bool type_contains(const Type *type, TypeKind kind) {
  return (type->kinds >> kind & 1) != 0;
}
static inline bool type_is_at(const Type *type, const Placement *placement) {
  return type->placement == placement;
}
/* A placed type whose members may differ. */
static inline bool type_varies(const Type *type) {
  return type->kind == TYPE_FEDERATED && !type->all_equal;
}
/* Only tensors and structs, with every dtype in the set. */
static inline bool type_is_tensors(const Type *type, unsigned dtypes) {
  return (type->kinds & ~(1U << TYPE_TENSOR | 1U << TYPE_STRUCT)) == 0 &&
         (type->dtypes & ~dtypes) == 0;
}
/* Only tensors, structs and sequences: what a local function may take and give. */
static inline bool type_is_local(const Type *type) {
  return (type->kinds & ~(1U << TYPE_TENSOR | 1U << TYPE_STRUCT | 1U << TYPE_SEQUENCE)) == 0;
}
/* A tensor whose every value takes the same bytes, and so can live in a plan's arena. */
static inline bool type_is_fixed(const Type *type) {
  return type->kind == TYPE_TENSOR && type->known && type->shape.dtype != DTYPE_STRING;
}
/* A tensor that only its sizes keep from being fixed. */
static inline bool type_is_open(const Type *type) {
  return type->kind == TYPE_TENSOR && !type->known && type->shape.dtype != DTYPE_STRING;
}

#endif
