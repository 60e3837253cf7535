#include "programs/leaf_names.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

bool leaf_names(const Type *type, const char *prefix, char separator, Arena *arena,
                const char **names, Error *error) {
  if (type->kind != TYPE_STRUCT)
    return (*names = arena_copy_text(arena, prefix, strlen(prefix), error)) != NULL;
  bool ok = true;
  for (size_t i = 0; ok && i < type->count; i++) {
    const Field *field = &type->fields[i];
    Text text = {0};
    if (prefix[0] != '\0') text_add(&text, "%s%c", prefix, separator);
    if (field->name != NULL)
      text_add(&text, "%s", field->name);
    else
      text_add(&text, "%zu", i);
    char *path = text_finish(&text, error);
    ok = path != NULL &&
         leaf_names(field->type, path, separator, arena, names + field->first_leaf, error);
    memory_free(path);
  }
  return ok;
}
