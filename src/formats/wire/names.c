#include <string.h>

#include "formats/wire/wire.h"

/* What a name meant before it was bound again. */
struct Shadow {
  const char *name;
  const Variable *variable;
};

/* A map cannot forget a key, so this stands for a name that has left its scope. */
static const Variable unbound;

const Variable *names_find(const NameScope *scope, const char *name) {
  const Variable *variable = map_get_bytes(&scope->meanings, name, strlen(name));
  return variable == &unbound ? NULL : variable;
}

bool names_bind(NameScope *scope, const char *name, const Variable *variable, Error *error) {
  const Variable *before = names_find(scope, name);
  struct Shadow shadow = {name, before != NULL ? before : &unbound};
  return list_reserve(&scope->shadows, scope->shadows.count + 1, error) &&
         map_put_bytes(&scope->meanings, name, strlen(name), (void *)variable, error) &&
         list_push(&scope->shadows, shadow, error);
}

void names_restore(NameScope *scope, size_t mark) {
  while (scope->shadows.count > mark) {
    struct Shadow shadow = scope->shadows.items[--scope->shadows.count];
    Error unused; /* the key is there, so nothing is allocated */
    map_put_bytes(&scope->meanings, shadow.name, strlen(shadow.name), (void *)shadow.variable,
                  &unused);
  }
}

void names_destroy(NameScope *scope) {
  map_destroy(&scope->meanings);
  memory_free(scope->shadows.items);
}
