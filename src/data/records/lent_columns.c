#include "data/records/lent_columns.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"

bool lent_columns_find(LentColumns *lent, const Attachments *attachments, const char *path,
                       size_t column_count, Arena *arena, Error *error) {
  LentColumn *items = arena_allocate(arena, column_count, sizeof *items, error);
  size_t field = 1;
  for (size_t i = 0; items != NULL && i < column_count; i++) {
    Path name = file_path(path, number_spell((double)i).text);
    const Value *tensor = attached_tensor(attachments, name.text);
    if (tensor == NULL) {
      items[i].field = field++;
      continue;
    }
    if (tensor->dtype != DTYPE_FLOAT64 || tensor->rank != 1 ||
        (lent->items != NULL && tensor->count != lent->row_count))
      return fail(error, HANSA_USAGE_ERROR,
                  "'%s' must be a float64 vector with a number for each row", name.text);
    items[i].numbers = tensor->data;
    *lent = (LentColumns){items, .row_count = tensor->count};
  }
  lent->field_count = field;
  return items != NULL;
}

const char *lent_column_spell(LentColumn *own, size_t row) {
  double number = own->numbers[row];
  if (isnan(number)) return "";
  own->text = number_spell(number);
  bool is_whole = number == trunc(number) && fabs(number) < 1e15;
  for (int digits = 16; !is_whole && digits <= 17 && strtod(own->text.text, NULL) != number;
       digits++)
    snprintf(own->text.text, sizeof own->text.text, "%.*g", digits, number);
  return own->text.text;
}
