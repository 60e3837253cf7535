/* Stores numbers in a batch's plain columns, which keep their values in a dtype that the task
 * chooses. */
#ifndef HANSA_DATA_PLAIN_H
#define HANSA_DATA_PLAIN_H

#include "data/batch_columns.h"

/* Each takes an element of one of DTYPES_PLAIN. */
double plain_load(DType dtype, const void *element);
static inline double plain_element(const Value *tensor, size_t index) {
  return plain_load(tensor->dtype, (const char *)tensor->data + index * dtype_size(tensor->dtype));
}
void plain_store(DType dtype, double number, void *element);

/* NULL if the column can hold the number. Otherwise what it takes instead, in words. */
const char *plain_objection(const BatchColumn *column, double number, Label *words);

#endif
