/* Holds what building a program needs: an IR builder, the loaded modules of the language, and the
 * arena that owns both. */
#ifndef HANSA_PROGRAMS_COMPILATION_H
#define HANSA_PROGRAMS_COMPILATION_H

#include "data/options.h"
#include "lang/lang.h"
#include "programs/parameters.h"
#include "runtime/engine.h"

/* It must not move. hansa.h calls it a builder. */
typedef struct HansaBuilder {
  Unit *unit;
  Builder builder;
  Workspace *workspace;
  size_t open_count; /* functions that hansa_term_open has started */
  Map sources;       /* by name: those that hansa_builder_at has been given */
  Parameters parameters;
} Compilation;

/* `settings` are NAME=VALUE, and come after the overrides. It must be closed even if this fails. */
bool compilation_open(Compilation *compilation, Types *types, const Override *overrides,
                      size_t count, Names settings, bool settings_optional, Error *error);
void compilation_close(Compilation *compilation);
/* Whether the name has a dot or a slash. */
bool part_names_file(const char *name);
/* A module of the library, or of the .hansa or .onnx file that the name is. */
const Term *compilation_module(Compilation *compilation, const char *name);
/* Calls the host, which may close only the functions that it opens, and must close them all. */
const Term *compilation_emit(Compilation *compilation, HansaEmitter *emit, void *state,
                             const Term *const *arguments);
/* NULL gives NULL. */
Value *compilation_computation(Compilation *compilation, const Node *function);
/* Data with no placement as an atom of exactly that type, or a computation as its function. */
const Node *compilation_constant(Compilation *compilation, Value *value, const Type *type);
bool settings_check(Names settings, Error *error);

#endif
