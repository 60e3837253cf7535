/* The operation that shows a value while a program runs. It gives nothing, so it is no part of any
 * gradient, and it is kept only because its node `prints`. */
#include <inttypes.h>
#include <locale.h>
#include <math.h>

#include "base/activity.h"
#include "base/text.h"
#include "kernels/dispatch.h"
#include "ops/core/rules.h"

/* A larger tensor shows only the ends of each axis, and a struct only its first tensors. */
enum { MOST_WHOLE = 64, EDGE = 3, MOST_TENSORS = 32, MOST_STRING_BYTES = 80 };

static const Type *print_type(Builder *builder, const Op *op, const Type *argument) {
  Operand x = operand_of(op, argument, 0), label = operand_of(op, argument, 1);
  if (!type_is_tensors(x.type, DTYPES_ALL))
    return fail_operand(builder, x, "a tensor or a struct of tensors");
  if (label.type != type_scalar(builder->types, DTYPE_STRING, builder->error))
    return fail_operand(builder, label, "one text");
  return type_struct(builder->types, &(Field){0}, 0, builder->error);
}

static void add_string(Text *text, String string) {
  bool is_cut = string.length > MOST_STRING_BYTES;
  size_t length = text_utf8_length(string.bytes, is_cut ? MOST_STRING_BYTES : string.length);
  text_add(text, "%.*s%s", (int)length, string.bytes, length < string.length ? "..." : "");
}

static void add_element(Text *text, const Value *tensor, size_t index) {
  const void *element = (const char *)tensor->data + index * dtype_size(tensor->dtype);
  DType dtype = tensor->dtype;
  double parts[2] = {0};
  if (dtype == DTYPE_STRING) {
    text_add(text, "\"");
    add_string(text, *(const String *)element);
    text_add(text, "\"");
  } else if (dtype == DTYPE_BOOL) {
    text_add(text, "%s", value_integer(tensor, index) != 0 ? "true" : "false");
  } else if (dtype == DTYPE_UINT64) {
    text_add(text, "%" PRIu64, *(const uint64_t *)element);
  } else if (dtype_in(dtype, DTYPES_INTEGER)) {
    text_add(text, "%" PRId64, value_integer(tensor, index));
  } else if (dtype_in(dtype, DTYPES_COMPLEX)) {
    for (size_t i = 0; i < COUNT_OF(parts); i++)
      parts[i] =
          dtype == DTYPE_COMPLEX64 ? ((const float *)element)[i] : ((const double *)element)[i];
    text_add(text, "%g%+gj", parts[0], parts[1]);
  } else {
    if (dtype == DTYPE_FLOAT64)
      parts[0] = *(const double *)element;
    else
      cast_loop(dtype, DTYPE_FLOAT64)(1, parts, &element, 0);
    text_add(text, "%g", isnan(parts[0]) ? NAN : parts[0]);
  }
}

/* The `count` elements from `first` on are one slice along that axis. */
static void add_slice(Text *text, const Value *tensor, int axis, size_t first, size_t count) {
  if (axis == tensor->rank) {
    add_element(text, tensor, first);
    return;
  }
  size_t size = (size_t)tensor->dims[axis], each = count / size;
  size_t edge = axis == tensor->rank - 1 ? EDGE : 1;
  text_add(text, "[");
  for (size_t i = 0; i < size; i++) {
    if (tensor->count > MOST_WHOLE && i == edge && size > 2 * edge) {
      text_add(text, ", ...");
      i = size - edge;
    }
    text_add(text, "%s", i > 0 ? ", " : "");
    add_slice(text, tensor, axis + 1, first + i * each, each);
  }
  text_add(text, "]");
}

static void add_tensor(Text *text, const Value *tensor) {
  text_add(text, "%s", dtype_name(tensor->dtype));
  for (int axis = 0; axis < tensor->rank; axis++)
    text_add(text, "%s%" PRId64, axis == 0 ? "[" : ",", tensor->dims[axis]);
  text_add(text, "%s %s", tensor->rank > 0 ? "]" : "", tensor->count == 0 ? "[]" : "");
  if (tensor->count > 0) add_slice(text, tensor, 0, 0, tensor->count);
}

static void add_value(Text *text, const Value *value, const Type *type, size_t *tensors_left) {
  if (value->kind == VALUE_TENSOR) {
    add_tensor(text, value);
    --*tensors_left;
    return;
  }
  text_add(text, "(");
  for (size_t i = 0; i < type->count; i++) {
    text_add(text, "%s%s", i > 0 ? ", " : "", *tensors_left == 0 ? "..." : "");
    if (*tensors_left == 0) break;
    if (type->fields[i].name != NULL) text_add(text, "%s = ", type->fields[i].name);
    add_value(text, value->items[i], type->fields[i].type, tensors_left);
  }
  text_add(text, ")");
}

/* Such as "round 3, client 'north': ". */
static void add_place(Text *text, const Printer *printer) {
  size_t client = printer->client - 1;
  const char *name = printer->client > 0 && printer->name_client != NULL
                         ? printer->name_client(printer->names, client)
                         : NULL;
  if (printer->occasion != NULL)
    text_add(text, "%s%s", printer->occasion, printer->client == 0 ? ", server" : "");
  if (name != NULL)
    text_add(text, "%sclient '%s'", text->count > 0 ? ", " : "", name);
  else if (printer->client > 0 && printer->occasion == NULL)
    text_add(text, "%s %zu", activity_participant(), client);
  if (text->count > 0) text_add(text, ": ");
}

bool print_value(String label, const Value *value, const Type *type, Error *error) {
  const Printer *printer = &activity()->printer;
  if (printer->show == NULL) return true;
  locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
  if (plain == NULL) return fail(error, HANSA_NO_MEMORY, "out of memory while making a locale");
  locale_t before = uselocale(plain);
  Text text = {0};
  add_place(&text, printer);
  add_string(&text, label);
  text_add(&text, "%s", label.length > 0 ? " = " : "");
  add_value(&text, value, type, &(size_t){MOST_TENSORS});
  uselocale(before);
  freelocale(plain);
  char *line = text_finish(&text, error);
  if (line == NULL) return false;
  text_hide_controls(line);
  printer->show(printer->state, line);
  memory_free(line);
  return true;
}

static Value *print(Evaluator *evaluator, const Op *op, const Type *type, Value *argument) {
  (void)op;
  bool ok = print_value(*(const String *)argument->items[1]->data, argument->items[0],
                        type->parameter->fields[0].type, evaluator->error);
  return ok ? value_container(VALUE_STRUCT, 0, evaluator->error) : NULL;
}

const Op op_print = {
    .name = "print",
    .summary = "Shows x under a label, and gives nothing.",
    .kind = OP_LOCAL,
    .internal = true,
    .prints = true,
    .parameters = {{.name = "x"}, {.name = "label"}},
    .type = print_type,
    .evaluate = print,
};
