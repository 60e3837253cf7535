#include "formats/parameter_file.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"

static const Metadatum version = {"hansa_parameters_version", "1"};

static bool has_digest(const NamedTensor *tensor, const Digest *digest) {
  return tensor != NULL && strcmp(mapped_tensor_digest(tensor).text, digest->text) == 0;
}

static const NamedTensor *find_saved(const MappedTensors *file, const char *name, const char *key) {
  const NamedTensor *tensor = safetensors_find(&file->contents, key);
  return tensor != NULL ? tensor : safetensors_find(&file->contents, name);
}

static bool check_version(const char *path, const MappedTensors *file, Error *error) {
  const char *found = safetensors_metadata(&file->contents, version.key);
  if (found == NULL || strcmp(found, version.value) == 0) return true;
  error_set(error, HANSA_DATA_ERROR, "'%s' has format version %s, and this Hansa reads %s", path,
            found, version.value);
  return fail_hint(error, "use the Hansa that wrote it, or a later one");
}

const MappedTensors *parameter_file_open(const char *path, Arena *arena, Error *error) {
  const MappedTensors *file = mapped_tensors_open(path, arena, error);
  return file != NULL && check_version(path, file, error) ? file : NULL;
}

/* ---- Writing ---- */

/* A file that is missing or damaged holds nothing, and may be replaced. */
static bool check_existing(const char *path, const ParameterSet *set, Arena *arena, bool *holds_all,
                           Error *error) {
  Error unread = {0};
  const MappedTensors *file = mapped_tensors_open(path, arena, &unread);
  if (unread.status == HANSA_NO_MEMORY) return *error = unread, false;
  *holds_all = file != NULL;
  if (file == NULL) return true;
  if (safetensors_metadata(&file->contents, version.key) == NULL) {
    error_set(error, HANSA_DATA_ERROR,
              "'%s' holds tensors that Hansa did not save, and the program's would replace them",
              path);
    return fail_hint(error, "rename that file, or write somewhere else");
  }
  for (size_t i = 0; *holds_all && i < set->list.count; i++) {
    const FrozenTensor *frozen = set->list.items[i];
    const char *key = parameter_key(frozen->name, &frozen->digest, arena, error);
    if (key == NULL) return false;
    *holds_all = has_digest(find_saved(file, frozen->name, key), &frozen->digest);
  }
  return check_version(path, file, error);
}

static bool write_set(const char *path, const ParameterSet *set, Arena *arena, Error *error) {
  NamedTensor *tensors = arena_allocate(arena, set->list.count, sizeof *tensors, error);
  Map taken = {0};
  bool ok = tensors != NULL && parameter_set_check(set, error);
  for (size_t i = 0; ok && i < set->list.count; i++) {
    const FrozenTensor *frozen = set->list.items[i];
    const char *name = frozen->name;
    if (map_get_bytes(&taken, name, strlen(name)) != NULL || strcmp(name, "__metadata__") == 0)
      name = parameter_key(name, &frozen->digest, arena, error);
    tensors[i] = (NamedTensor){name, value_shape(frozen->tensor), frozen->tensor->data};
    ok = name != NULL && map_put_bytes(&taken, name, strlen(name), &tensors[i], error);
  }
  map_destroy(&taken);
  return ok &&
         safetensors_write(path, &(Safetensors){tensors, set->list.count, &version, 1}, error);
}

bool parameter_file_write(const char *path, const ParameterSet *set, Error *error) {
  if (set->list.count == 0) return true;
  Arena arena = {0};
  bool holds_all = false;
  bool ok = check_existing(path, set, &arena, &holds_all, error) &&
            (holds_all || write_set(path, set, &arena, error));
  arena_destroy(&arena);
  return ok;
}

/* ---- Providing ---- */

typedef struct {
  ParameterProvider provider;
  const char *path;
  Arena *arena;
  const MappedTensors *file; /* once it is needed */
  Map checked;               /* tensors, by key */
} Provider;

static bool open_for(Provider *provider, const char *name, Error *error) {
  if (provider->file != NULL) return true;
  if (access(provider->path, F_OK) == 0)
    return (provider->file = parameter_file_open(provider->path, provider->arena, error)) != NULL;
  error_set(error, HANSA_DATA_ERROR, "the program needs the parameter '%s', and '%s' is missing",
            name, provider->path);
  return fail_hint(error, "that file was saved with the program: copy or move the two together");
}

static Value *provide(void *state, const char *name, const Digest *digest, Error *error) {
  Provider *provider = state;
  const char *key = parameter_key(name, digest, provider->arena, error);
  if (key == NULL || !open_for(provider, name, error)) return NULL;
  Value *value = map_get_bytes(&provider->checked, key, strlen(key));
  if (value != NULL) return value_retain(value);
  const NamedTensor *tensor = find_saved(provider->file, name, key);
  if (!has_digest(tensor, digest)) {
    error_set(error, HANSA_DATA_ERROR, "the parameter '%s' %s '%s'", name,
              tensor == NULL ? "is missing from" : "does not have the program's digest in",
              provider->path);
    error_set_hint(error, "the file is damaged, or is another program's: restore the one that was "
                          "saved with this program");
    return NULL;
  }
  value = arena_keep(provider->arena, mapped_tensor_value(provider->file, tensor, error), error);
  return value != NULL && map_put_bytes(&provider->checked, key, strlen(key), value, error)
             ? value_retain(value)
             : NULL;
}

static void destroy_provider(void *provider) { map_destroy(&((Provider *)provider)->checked); }

const ParameterProvider *parameter_file_provider(const char *path, Arena *arena, Error *error) {
  Provider *provider = arena_allocate(arena, 1, sizeof *provider, error);
  if (provider == NULL || !arena_adopt(arena, destroy_provider, provider, error)) return NULL;
  *provider = (Provider){
      {provide, provider}, arena_copy_text(arena, path, strlen(path), error), .arena = arena};
  return provider->path != NULL ? &provider->provider : NULL;
}

const char *parameter_file_beside(const char *program, Arena *arena, Error *error) {
  size_t length = strlen(program) - (file_has_suffix(program, ".pb") ? strlen(".pb") : 0);
  Text path = {0};
  text_add(&path, "%.*s." PARAMETER_FILE_NAME, (int)length, program);
  return arena_take(arena, text_finish(&path, error), error);
}

const ParameterProvider *parameter_file_provider_for(const char *program, Arena *arena,
                                                     Error *error) {
  const char *slash = strrchr(program, '/');
  Text text = {0};
  text_add(&text, "%.*s" PARAMETER_FILE_NAME, slash != NULL ? (int)(slash + 1 - program) : 0,
           program);
  const char *shared = arena_take(arena, text_finish(&text, error), error);
  const char *own = shared != NULL ? parameter_file_beside(program, arena, error) : NULL;
  if (own == NULL) return NULL;
  bool is_shared = access(own, F_OK) != 0 && access(shared, F_OK) == 0;
  return parameter_file_provider(is_shared ? shared : own, arena, error);
}
