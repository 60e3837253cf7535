#include "runs/saved_parameters.h"

#include <string.h>

#include "formats/parameter_file.h"

typedef struct {
  ParameterProvider provider;
  const ParameterProvider *file;
  size_t count;
  FrozenTensor attached[];
} Provider;

static Value *provide(void *state, const char *name, const Digest *digest, Error *error) {
  const Provider *provider = state;
  for (size_t i = 0; i < provider->count; i++)
    if (strcmp(provider->attached[i].digest.text, digest->text) == 0)
      return value_retain(provider->attached[i].tensor);
  return provider->file->find(provider->file->state, name, digest, error);
}

const ParameterProvider *saved_parameters_provider(const char *path, const Attachments *attachments,
                                                   Arena *arena, Error *error) {
  static const char prefix[] = "parameters/";
  size_t count = attachments != NULL ? attachments->count : 0;
  Provider *provider =
      arena_allocate(arena, 1, sizeof *provider + count * sizeof(FrozenTensor), error);
  if (provider == NULL || (provider->file = parameter_file_provider(path, arena, error)) == NULL)
    return NULL;
  provider->provider = (ParameterProvider){provide, provider};
  for (size_t i = 0; i < count; i++) {
    const Attachment *each = &attachments->items[i];
    if (each->tensor != NULL && parameter_can_hold(each->tensor->dtype) &&
        strncmp(each->name, prefix, strlen(prefix)) == 0)
      provider->attached[provider->count++] =
          (FrozenTensor){each->name, parameter_digest(each->tensor), each->tensor};
  }
  return &provider->provider;
}
