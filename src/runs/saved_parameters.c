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
  size_t count = attachments != NULL ? attachments->count : 0;
  Provider *provider =
      arena_allocate(arena, 1, sizeof *provider + count * sizeof(FrozenTensor), error);
  if (provider == NULL || (provider->file = parameter_file_provider(path, arena, error)) == NULL)
    return NULL;
  provider->provider = (ParameterProvider){provide, provider};
  for (size_t i = 0; i < count; i++) {
    const Attachment *each = &attachments->items[i];
    if (attachment_is_parameter(each) && parameter_can_hold(each->tensor->dtype))
      provider->attached[provider->count++] =
          (FrozenTensor){each->name, parameter_digest(each->tensor), each->tensor};
  }
  return &provider->provider;
}
