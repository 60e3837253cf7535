#include "formats/bundle_folder.h"

#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/file.h"
#include "compiler/forms.h"
#include "formats/json.h"
#include "formats/json_value.h"
#include "formats/parameter_file.h"
#include "types/notation.h"

enum { MANIFEST_VERSION = 1 };

static char *part_path(const char *folder, const char *part, Error *error) {
  Text path = {0};
  text_add(&path, "%s/%s.pb", folder, part);
  return text_finish(&path, error);
}

static bool save_part(Types *types, const Node *part, const char *folder, const char *name,
                      json_object *parts, Error *error) {
  size_t length = 0;
  char *path = part_path(folder, name, error),
       *bytes = path != NULL ? protobuf_from_node(types, part, &length, error) : NULL;
  json_object *entry =
      bytes != NULL ? json_attach(parts, name, json_object_new_object(), error) : NULL;
  Text type = {0};
  type_print(part->type, &type);
  bool ok = entry != NULL && json_attach_built(entry, "type", &type, error) &&
            json_attach_text(entry, "digest", digest_bytes(bytes, length).text, error) &&
            file_replace(path, bytes, length, error);
  memory_free(type.items);
  memory_free(bytes);
  memory_free(path);
  return ok;
}

static bool attach_names(json_object *manifest, const char *key, const char *const *names,
                         Error *error) {
  const char *texts[MAX_LABELS];
  for (size_t i = 0; i < MAX_LABELS; i++) texts[i] = names[i] != NULL ? names[i] : "";
  return json_attach_texts(manifest, key, texts, MAX_LABELS, error);
}

static bool save_parameters(const Bundle *bundle, const char *folder, Error *error) {
  ParameterSet used = {0};
  bool ok = true;
  for (size_t i = 0; ok && i < MAX_PARTS; i++)
    ok = parameter_set_add_used(&used, bundle->parts[i], error);
  Path path = file_path(folder, PARAMETER_FILE_NAME);
  if (ok && used.list.count > 0 && access(path.text, F_OK) == 0 &&
      access(file_path(folder, "model.pb").text, F_OK) == 0) {
    error_set(error, HANSA_USAGE_ERROR,
              "'%s' holds a trained model's frozen weights, and these programs' would replace them",
              path.text);
    ok = fail_hint(error, "save the programs in another folder");
  }
  ok = ok && parameter_file_write(path.text, &used, error);
  parameter_set_destroy(&used);
  return ok;
}

bool bundle_save(Types *types, const Bundle *bundle, const char *folder, Error *error) {
  if (!file_make_folders(folder, error) || !save_parameters(bundle, folder, error)) return false;
  json_object *manifest = json_new_versioned(MANIFEST_VERSION, error), *parts = NULL;
  bool ok = json_attach_text(manifest, "kind", bundle->kind->name, error) &&
            attach_names(manifest, "parameter_names", bundle->parameter_names, error) &&
            attach_names(manifest, "result_names", bundle->result_names, error) &&
            (parts = json_attach(manifest, "parts", json_object_new_object(), error)) != NULL;
  for (size_t i = 0; ok && i < MAX_PARTS; i++)
    ok = bundle->parts[i] == NULL ||
         save_part(types, bundle->parts[i], folder, bundle->kind->parts[i], parts, error);
  char *path = ok ? file_join(folder, "manifest.json", error) : NULL;
  ok = path != NULL && json_write_file(path, manifest, error);
  memory_free(path);
  json_object_put(manifest);
  return ok;
}

static void load_part(Builder *builder, const char *folder, const char *name, const char *digest,
                      const Resolver *resolver, Bundle *bundle) {
  size_t length = 0;
  char *path = part_path(folder, name, builder->error);
  char *bytes = path != NULL ? file_read(path, MAX_PROTOBUF_BYTES, &length, builder->error) : NULL;
  if (bytes != NULL && strcmp(digest, digest_bytes(bytes, length).text) != 0) {
    error_set(builder->error, HANSA_DATA_ERROR, "'%s' is not the file that the manifest names",
              path);
    error_set_hint(builder->error, "compile the form again");
  } else if (bytes != NULL && !bundle_set(builder, bundle, name,
                                          protobuf_to_lambda(builder, bytes, length, resolver))) {
    error_add_note(builder->error, "in '%s'", path);
  }
  memory_free(bytes);
  memory_free(path);
}

static void read_names(Builder *builder, json_object *manifest, const char *key,
                       const char **names) {
  for (size_t i = 0; i < MAX_LABELS && !builder_failed(builder); i++) {
    const char *name = json_object_get_string(json_item(json_object_object_get(manifest, key), i));
    if (name != NULL && *name != '\0')
      names[i] = arena_copy_text(builder->arena, name, strlen(name), builder->error);
  }
}

bool bundle_load(Builder *builder, const char *folder, Bundle *bundle) {
  Resolver resolver = {.parameters =
                           parameter_file_provider(file_path(folder, PARAMETER_FILE_NAME).text,
                                                   builder->arena, builder->error)};
  if (resolver.parameters == NULL) return false;
  char *path = file_join(folder, "manifest.json", builder->error);
  json_object *manifest =
      path != NULL ? json_read_versioned(path, MANIFEST_VERSION, builder->error) : NULL;
  memory_free(path);
  if (manifest == NULL) return false;
  *bundle =
      (Bundle){.kind = bundle_find_kind(builder, bundle_kinds, json_member_text(manifest, "kind"))};
  for (size_t i = 0; !builder_failed(builder) && bundle->kind->parts[i] != NULL; i++) {
    json_object *entry =
        json_object_object_get(json_object_object_get(manifest, "parts"), bundle->kind->parts[i]);
    if (entry != NULL)
      load_part(builder, folder, bundle->kind->parts[i], json_member_text(entry, "digest"),
                &resolver, bundle);
  }
  read_names(builder, manifest, "parameter_names", bundle->parameter_names);
  read_names(builder, manifest, "result_names", bundle->result_names);
  json_object_put(manifest);
  return bundle_check(builder, bundle);
}
