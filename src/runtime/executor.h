/* Executors hold values behind handles, and stack. They are reference counted and thread-safe. */
#ifndef HANSA_RUNTIME_EXECUTOR_H
#define HANSA_RUNTIME_EXECUTOR_H

#include "runtime/engine.h"

typedef struct Executor Executor;

/* `id` is the executor's own, and is NULL after a failure. */
typedef struct {
  void *id;
  const Type *type;
} Handle;

/* Types have been checked by the time that a method is called. A method may return before its work
 * is done, so that an error shows only in `materialise`. Handles are borrowed. */
typedef struct {
  void *(*value)(Executor *executor, Value *value, const Type *type, Error *error);
  /* The argument's id is NULL if there is none. */
  void *(*call)(Executor *executor, Handle function, Handle argument, Error *error);
  void *(*structure)(Executor *executor, const Handle *fields, size_t count, Error *error);
  void *(*selection)(Executor *executor, Handle source, size_t index, Error *error);
  Value *(*materialise)(Executor *executor, Handle handle, Error *error);
  void (*dispose)(Executor *executor, void *id);
  /* Optional: releases what the executor holds, other than its child. */
  void (*destroy)(Executor *executor);
} ExecutorMethods;

/* Each kind of executor starts with this. */
struct Executor {
  const ExecutorMethods *methods;
  atomic_size_t references;
  Engine *engine;
  size_t client_count;
  Executor *child; /* or NULL */
};

/* For the kinds. `size` is that of the whole struct, which is zeroed. Retains the child. */
void *executor_allocate(size_t size, const ExecutorMethods *methods, Engine *engine,
                        size_t client_count, Executor *child, Error *error);
/* Both accept NULL. */
Executor *executor_retain(Executor *executor);
void executor_release(Executor *executor);

/* Whether the executor can hold the value as one of that type. */
bool executor_check_value(const Executor *executor, const Value *value, const Type *type,
                          Error *error);

/* Whether an executor can call the function. The argument's type is NULL if there is none. */
bool executor_check_call(const Type *function, const Type *argument, Error *error);
/* The type of a struct of them, which has no names. */
const Type *handles_type(const Executor *executor, const Handle *fields, size_t count,
                         Error *error);

/* The six operations. A failed handle among the operands fails them, and leaves the error alone. */
Handle executor_value(Executor *executor, Value *value, const Type *type, Error *error);
/* The argument is NULL if there is none. */
Handle executor_call(Executor *executor, Handle function, const Handle *argument, Error *error);
Handle executor_struct(Executor *executor, const Handle *fields, size_t count, Error *error);
Handle executor_selection(Executor *executor, Handle source, size_t index, Error *error);
Value *executor_materialise(Executor *executor, Handle handle, Error *error);
void executor_dispose(Executor *executor, Handle handle);

/* Calls a computation on its argument, which is NULL if there is none, and gives the result. */
Value *executor_invoke(Executor *executor, Value *computation, Value *argument, Error *error);

/* ---- Eager executors: a handle's id is the value itself, so only `call` differs. ---- */

void *eager_value(Executor *executor, Value *value, const Type *type, Error *error);
void *eager_structure(Executor *executor, const Handle *fields, size_t count, Error *error);
void *eager_selection(Executor *executor, Handle source, size_t index, Error *error);
Value *eager_materialise(Executor *executor, Handle handle, Error *error);
void eager_dispose(Executor *executor, void *id);

#define EAGER_METHODS(call, destroy)                                                               \
  { eager_value, call, eager_structure, eager_selection, eager_materialise, eager_dispose, destroy }

#endif
