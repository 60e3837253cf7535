#include "api/api.h"
#include "base/output.h"
#include "formats/protobuf.h"
#include "programs/program_file.h"
#include <unistd.h>

HansaStatus hansa_program_load(HansaRuntime *runtime, const char *path, const char *function,
                               const char *const *settings, HansaValue **out, HansaError *error) {
  Error cause = {0};
  ProgramFile file = {0};
  Value *computation = NULL;
  if (given(runtime && path && out, &cause) &&
      program_file_open(&file, runtime->types, path, names_import(settings), &cause))
    computation = compilation_computation(&file.compilation, program_file_entry(&file, function));
  program_file_close(&file);
  return result_export(computation, (void *)out, &cause, error);
}

/* These are what programs are made from, and a Computation by such a name would not load. */
static bool check_is_no_source(const char *path, Error *error) {
  static const char *const suffixes[] = {".hansa", ".onnx", ".safetensors"};
  Path target = output_target(path);
  for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
    if (!file_has_suffix(target.text, suffixes[i]) || access(path, F_OK) != 0) continue;
    error_set(error, HANSA_USAGE_ERROR, "saving a compiled program would replace '%s'", path);
    return fail_hint(error, "give it a name that ends with .pb");
  }
  return true;
}

HansaStatus hansa_program_save(HansaRuntime *runtime, HansaValue *computation, const char *path,
                               HansaError *error) {
  Error cause = {0};
  bool ok = given(runtime && computation && path, &cause) &&
            check_is_computation(computation, &cause) && check_is_no_source(path, &cause) &&
            protobuf_save_program(path, runtime->types, computation_node(inner_value(computation)),
                                  &cause);
  return status_export(ok, &cause, error);
}

const HansaCancellation *hansa_cancellation(void) {
  return (const HansaCancellation *)activity()->cancelled;
}

bool hansa_is_cancelled(const HansaCancellation *cancellation) {
  return cancellation != NULL && *(const atomic_bool *)cancellation;
}

bool resolution_resolve(void *state, Arena *arena, External *external, const Type *type,
                        Error *error) {
  const Resolution *resolution = state;
  HansaExternal theirs = {.struct_size = sizeof theirs,
                          .name = external->name,
                          .payload = {external->payload.bytes, external->payload.length}};
  HansaError message = {{0}};
  return status_import(resolution->resolve(resolution->state, &theirs, outer_type(type), &message),
                       &message, error) &&
         external_import(arena, &theirs, type, external, error);
}

HansaStatus hansa_program_decode(HansaRuntime *runtime, const void *bytes, size_t length,
                                 HansaResolver *resolve, void *state, HansaValue **out,
                                 HansaError *error) {
  Error cause = {0};
  Unit *unit = given(runtime && bytes && out, &cause) ? unit_create(&cause) : NULL;
  Value *computation = NULL;
  if (unit != NULL) {
    Builder builder = {.arena = &unit->arena, .types = runtime->types, .error = &cause};
    Resolver resolver = {resolution_resolve, .state = &(Resolution){resolve, state}};
    computation = computation_create(
        unit, protobuf_to_lambda(&builder, bytes, length, resolve != NULL ? &resolver : NULL),
        &cause);
  }
  unit_release(unit);
  return result_export(computation, (void *)out, &cause, error);
}
