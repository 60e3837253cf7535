#include "ops/table.h"

#include <string.h>

static size_t list_length(const Op *const *ops) {
  size_t count = 0;
  while (ops[count] != NULL) count++;
  return count;
}

size_t op_count(void) { return list_length(core_ops) + list_length(tensor_ops); }

const Op *op_at(size_t index) {
  size_t core_count = list_length(core_ops);
  return index < core_count ? core_ops[index] : tensor_ops[index - core_count];
}

static const Op *find_in(const Op *const *ops, const char *name, bool operators) {
  for (; *ops != NULL; ops++)
    if (strcmp((*ops)->name, name) == 0 && (operators || (*ops)->kind != OP_OPERATOR)) break;
  return *ops;
}

static const Op *find(const char *name, bool operators) {
  const Op *op = find_in(core_ops, name, operators);
  return op != NULL ? op : find_in(tensor_ops, name, operators);
}

const Op *op_find(const char *name) { return find(name, true); }

const Op *op_find_intrinsic(const char *uri) { return find(uri, false); }
