#include "runs/saved_parameters.h"

#include "formats/parameter_file.h"
#include "programs/attached_parameters.h"

typedef struct {
  ParameterProvider provider;
  const ParameterProvider *file;
  AttachedParameters attached;
} Provider;

static Value *provide(void *state, const char *name, const Digest *digest, Error *error) {
  const Provider *provider = state;
  Value *attached = attached_parameters_find(&provider->attached, digest);
  return attached != NULL ? value_retain(attached)
                          : provider->file->find(provider->file->state, name, digest, error);
}

const ParameterProvider *saved_parameters_provider(const char *path, const Attachments *attachments,
                                                   Arena *arena, Error *error) {
  Provider *provider = arena_allocate(arena, 1, sizeof *provider, error);
  if (provider == NULL || (provider->file = parameter_file_provider(path, arena, error)) == NULL ||
      !attached_parameters_list(attachments, arena, &provider->attached, error))
    return NULL;
  provider->provider = (ParameterProvider){provide, provider};
  return &provider->provider;
}
