/* A place to build computations: a builder on an engine's types, with the language loaded. */
#ifndef HANSA_JOBS_WORKBENCH_H
#define HANSA_JOBS_WORKBENCH_H

#include "jobs/options.h"
#include "lang/lang.h"
#include "runtime/engine.h"

/* It must not move. hansa.h calls it a builder. */
typedef struct HansaBuilder {
  Unit *unit;
  Builder builder;
  Workspace *workspace;
  size_t open_count; /* functions that hansa_term_open has started */
  Map sources;       /* by name: those that hansa_builder_at has been given */
} Workbench;

/* `settings` are NAME=VALUE, and come after the overrides. It must be closed even if this fails. */
bool workbench_open(Workbench *bench, Types *types, const Override *overrides, size_t count,
                    Names settings, bool settings_optional, Error *error);
void workbench_close(Workbench *bench);
/* A module of the library or, if the name has a dot or a slash, of a .hansa or .onnx file. */
const Term *workbench_module(Workbench *bench, const char *name);
/* Calls the host, which may close only the functions that it opens, and must close them all. */
const Term *workbench_emit(Workbench *bench, HansaEmitter *emit, void *state,
                           const Term *const *arguments);
/* NULL gives NULL. */
Value *workbench_computation(Workbench *bench, const Node *function);
/* Data with no placement as an atom of exactly that type, or a computation as its function. */
const Node *workbench_constant(Workbench *bench, Value *value, const Type *type);
bool settings_check(Names settings, Error *error);

#endif
