#include "service/host.h"

#include <string.h>

#include "service/methods.h"

bool permit_inherit(Value **permit, Value *of_part, Error *error) {
  if (of_part == NULL) return true;
  if (*permit == NULL) *permit = value_retain(of_part);
  const String *own = (*permit)->data, *other = of_part->data;
  if (own->length == other->length && memcmp(own->bytes, other->bytes, own->length) == 0)
    return true;
  error_set_code(error, CODE_DENIED, "a site does not mix the values of two jobs");
  return fail_hint(error, "send one job at a time");
}
