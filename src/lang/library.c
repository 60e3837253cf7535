#include "lang/workspace.h"

static const LibraryModule modules[] = {
#include "library_modules.inc"
    {0} /* C has no empty arrays */
};

size_t library_count(void) { return COUNT_OF(modules) - 1; }

const LibraryModule *library_at(size_t index) { return &modules[index]; }

const char *skip_name(const char *typed, const char *name) {
  for (; *name != '\0'; typed++, name++)
    if (*typed != *name && (*typed != '-' || *name != '_')) return NULL;
  return typed;
}

const LibraryModule *library_find(const char *name) {
  for (size_t i = 0; name != NULL && i < library_count(); i++) {
    const char *rest = skip_name(name, modules[i].name);
    if (rest != NULL && *rest == '\0') return &modules[i];
  }
  return NULL;
}
