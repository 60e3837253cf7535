/* What the files of the public interface share. Its types and values are the library's own. */
#ifndef HANSA_API_API_H
#define HANSA_API_API_H

#include "programs/compilation.h"
#include "runtime/context.h"

struct HansaRuntime {
  Types *types;
  Engine *engine;
};

struct HansaContext {
  Context context;
  Activity activity;
  Engine *engine;
  Cardinalities cardinalities;
  Sizes *sizes;
  HansaContextOptions options;
};

#define inner_type(type) ((const Type *)(type))
#define outer_type(type) ((const HansaType *)(type))
#define inner_value(value) ((Value *)(value))
#define outer_value(value) ((HansaValue *)(value))

/* status_export for a function that gives an object: `out` is the address of a pointer, and may be
 * NULL. */
HansaStatus result_export(const void *result, void *out, const Error *error, HansaError *message);
/* What a callback returned, as for status_import. */
Value *value_import(HansaStatus status, HansaValue *value, const HansaError *message, Error *error);

bool refuse_null(const char *function, Error *error);
/* Whether the required arguments are there: given(a && b, error). */
#define given(condition, error) ((condition) || (refuse_null(__func__, error), false))

/* Copies a struct that starts with its size, zeroing what the caller's build lacks. */
bool struct_import(void *own, size_t size, const void *theirs, Error *error);
/* Takes a value that is on its way out, and lists the lazy sequences that only we can read. */
Value *value_export(Value *value, const Type *type, Error *error);
bool check_is_computation(const HansaValue *value, Error *error);
/* A list that ends with NULL, or is NULL. */
Names names_import(const char *const *texts);
/* The arena releases the external's state, even if this fails. */
bool external_import(Arena *arena, const HansaExternal *theirs, const Type *type,
                     External *external, Error *error);
/* A caller's resolver, as the state of a Resolver. */
typedef struct {
  HansaResolver *resolve;
  void *state;
} Resolution;
bool resolution_resolve(void *state, Arena *arena, External *external, const Type *type,
                        Error *error);
/* Gives the thread the context's activity, and gives back the one to restore. */
Activity context_enter(const HansaContext *context);

#endif
