#include "ops/table.h"

#include <string.h>

static size_t row_count(const Op *const *rows) {
  size_t count = 0;
  while (rows[count] != NULL) count++;
  return count;
}

size_t op_count(void) { return row_count(core_ops) + row_count(tensor_ops); }

const Op *op_at(size_t index) {
  size_t core_count = row_count(core_ops);
  return index < core_count ? core_ops[index] : tensor_ops[index - core_count];
}

static const Op *find_in(const Op *const *rows, const char *name, bool operators) {
  for (; *rows != NULL; rows++)
    if (strcmp((*rows)->name, name) == 0 && (operators || (*rows)->kind != OP_OPERATOR)) break;
  return *rows;
}

static const Op *find(const char *name, bool operators) {
  const Op *op = find_in(core_ops, name, operators);
  return op != NULL ? op : find_in(tensor_ops, name, operators);
}

const Op *op_find(const char *name) { return find(name, true); }

const Op *op_find_intrinsic(const char *uri) { return find(uri, false); }
