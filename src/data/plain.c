#include "data/plain.h"

#include <math.h>
#include <stdio.h>

#include "kernels/elementwise.h"

double plain_load(DType dtype, const void *element) {
  double number;
  cast_loop(dtype, DTYPE_FLOAT64)(1, &number, &element, 0);
  return number;
}

void plain_store(DType dtype, double number, void *element) {
  cast_loop(DTYPE_FLOAT64, dtype)(1, element, (const void *[]){&number}, 0);
}

static bool fits_dtype(DType dtype, double number) {
  /* A larger whole number may have been rounded on its way here. */
  bool is_whole = dtype_in(dtype, DTYPES_INTEGER | DTYPES_BOOL);
  if (!isfinite(number) || (is_whole && fabs(number) >= 0x1p53)) return false;
  uint64_t element;
  plain_store(dtype, number, &element);
  double stored = plain_load(dtype, &element);
  return is_whole ? stored == number : isfinite(stored);
}

const char *plain_objection(const BatchColumn *column, double number, Label *words) {
  if (column->encoding == ENCODING_PLAIN && !fits_dtype(column->dtype, number)) {
    if (column->dtype == DTYPE_BOOL) return "1 or 0, true or false, or yes or no";
    snprintf(words->text, sizeof words->text, "%s numbers that fit %s",
             dtype_in(column->dtype, DTYPES_INTEGER) ? "whole" : "finite",
             dtype_name(column->dtype));
  } else if (number < column->least || number > column->most) {
    bool is_low = number < column->least;
    snprintf(words->text, sizeof words->text, "nothing %s %g", is_low ? "below" : "above",
             is_low ? column->least : column->most);
  } else {
    return NULL;
  }
  return words->text;
}
