/* Every operation, by name. */
#ifndef HANSA_OPS_TABLE_H
#define HANSA_OPS_TABLE_H

#include "ir/op.h"

size_t op_count(void);
const Op *op_at(size_t index);
/* NULL if there is none. Finds internal operations too. */
const Op *op_find(const char *name);
/* The same among the operations that can stand in the IR, where an operator may share a name with
 * one. */
const Op *op_find_intrinsic(const char *uri);

/* The two halves of the table, each ending with NULL. */
extern const Op *const tensor_ops[], *const core_ops[];

#endif
