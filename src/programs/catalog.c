#include "programs/catalog.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/suggest.h"
#include "base/text.h"

Label catalog_name(const LibraryModule *module) {
  Label name;
  snprintf(name.text, sizeof name.text, "%s", module->name);
  for (char *mark = name.text; (mark = strchr(mark, '_')) != NULL;) *mark = '-';
  return name;
}

Label catalog_summary(const LibraryModule *module) {
  Label summary;
  const char *line = module->text + strspn(module->text, "# ");
  snprintf(summary.text, sizeof summary.text, "%.*s", (int)strcspn(line, "\n"), line);
  return summary;
}

/* A first line starts with the kind, as in "Model:", or with two, as in "Model and algorithm:". */
static bool is_of_kind(const LibraryModule *module, const char *kind) {
  if (kind == NULL) return true;
  char first[32] = "", second[32] = "", colon = 0;
  Label summary = catalog_summary(module);
  if (sscanf(summary.text, "%31[A-Za-z] and %31[a-z]%c", first, second, &colon) != 3)
    sscanf(summary.text, "%31[A-Za-z]%c", first, &colon);
  return colon == ':' && (strcasecmp(first, kind) == 0 || strcasecmp(second, kind) == 0);
}

const LibraryModule *catalog_find(const char *kind, const char *name, Error *error) {
  const LibraryModule *found = library_find(name);
  if (found != NULL && is_of_kind(found, kind)) return found;

  if (name[0] == '<') {
    error_set(error, HANSA_USAGE_ERROR, "the %s was an object in Python, which a run does not keep",
              kind ? kind : "module");
    error_set_hint(error, "pass the same object to hansa.train again");
    return NULL;
  }
  Suggestion suggestion = {.typed = name};
  Text known = {0};
  for (size_t i = 0; i < library_count(); i++) {
    if (!is_of_kind(library_at(i), kind)) continue;
    suggestion_offer(&suggestion, library_at(i)->name);
    text_add(&known, "%s%s", known.count > 0 ? ", " : "", catalog_name(library_at(i)).text);
  }
  char *names = text_finish(&known, error);
  if (names == NULL) return NULL;
  error_set(error, HANSA_USAGE_ERROR, "the library has no %s '%s'", kind ? kind : "module", name);
  if (suggestion.best != NULL)
    error_set_hint(error, "did you mean '%s'?", catalog_name(library_find(suggestion.best)).text);
  else
    error_set_hint(error, "it has %s%s", names,
                   kind != NULL ? "; the name of a file of your own ends in .hansa" : "");
  memory_free(names);
  return NULL;
}
