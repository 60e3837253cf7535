#include "ir/print.h"

#include <inttypes.h>
#include <math.h>

#include "base/map.h"
#include "ir/op.h"

typedef struct {
  Text *text;
  Map numbers; /* of the variables with no name */
  Arena arena;
} Printer;

static void print_bytes(Text *text, String string) {
  text_add(text, "b'");
  for (size_t i = 0; i < string.length; i++) {
    unsigned char byte = (unsigned char)string.bytes[i];
    if (byte < ' ' || byte > '~')
      text_add(text, "\\x%02x", byte);
    else
      text_add(text, byte == '\'' || byte == '\\' ? "\\%c" : "%c", byte);
  }
  text_add(text, "'");
}

static void print_complex(Text *text, const double parts[2], bool single) {
  text_add(text, "(");
  text_add_real(text, parts[0], single);
  if (!signbit(parts[1]) || isnan(parts[1])) text_add(text, "+");
  text_add_real(text, parts[1], single);
  text_add(text, "j)");
}

static const ElementStyle as_python = {
    {"False", "True"}, print_bytes, text_add_real, print_complex};

static void print_inexact(Text *text, DType dtype, const void *element, const ElementStyle *style) {
  double parts[2];
  bool single = dtype != DTYPE_FLOAT64 && dtype != DTYPE_COMPLEX128;
  cast_loop(dtype, DTYPE_COMPLEX128)(1, parts, &element, 0);
  if (dtype_in(dtype, DTYPES_COMPLEX))
    style->print_complex(text, parts, single);
  else
    style->print_real(text, parts[0], single);
}

void element_print(Text *text, const Value *tensor, size_t index, const ElementStyle *style) {
  DType dtype = tensor->dtype;
  if (dtype == DTYPE_STRING)
    style->print_string(text, ((const String *)tensor->data)[index]);
  else if (dtype == DTYPE_BOOL)
    text_add(text, "%s", style->truths[value_integer(tensor, index) != 0]);
  else if (dtype_in(dtype, DTYPES_INEXACT))
    print_inexact(text, dtype, (const char *)tensor->data + index * dtype_size(dtype), style);
  else if (dtype == DTYPE_UINT64)
    text_add(text, "%" PRIu64, (uint64_t)value_integer(tensor, index));
  else
    text_add(text, "%" PRId64, value_integer(tensor, index));
}

static void print_axis(Text *text, const Value *tensor, int axis, size_t *index) {
  if (axis == tensor->rank) {
    element_print(text, tensor, (*index)++, &as_python);
    return;
  }
  text_add(text, "[");
  for (int64_t i = 0; tensor->count > 0 && i < tensor->dims[axis]; i++) {
    if (i > 0) text_add(text, " ");
    print_axis(text, tensor, axis + 1, index);
  }
  text_add(text, "]");
}

static void print_variable(Printer *printer, const Variable *variable) {
  if (variable->name != NULL) {
    text_add(printer->text, "%s", variable->name);
    return;
  }
  size_t *number = map_get(&printer->numbers, variable);
  if (number == NULL) {
    Error ignored;
    number = arena_copy(&printer->arena, &printer->numbers.count, 1, sizeof *number, &ignored);
    if (number == NULL || !map_put(&printer->numbers, variable, number, &ignored))
      printer->text->failed = true;
  }
  if (number != NULL) text_add(printer->text, "v%zu", *number);
}

static void print(Printer *printer, const Node *node);

static void print_then(Printer *printer, const Node *node, const char *after) {
  if (node != NULL) print(printer, node);
  text_add(printer->text, "%s", after);
}

static void print_block(Printer *printer, const Node *node) {
  text_add(printer->text, "(let ");
  for (size_t i = 0; i < node->block.count; i++) {
    print_variable(printer, node->block.locals[i].variable);
    text_add(printer->text, "=");
    print_then(printer, node->block.locals[i].value, i + 1 < node->block.count ? "," : "");
  }
  text_add(printer->text, " in ");
  print_then(printer, node->block.result, ")");
}

static void print_struct(Printer *printer, const Node *node) {
  text_add(printer->text, "<");
  for (size_t i = 0; i < node->type->count; i++) {
    const char *name = node->type->fields[i].name;
    if (name != NULL) text_add(printer->text, "%s=", name);
    print_then(printer, node->fields[i], i + 1 < node->type->count ? "," : "");
  }
  text_add(printer->text, ">");
}

static void print(Printer *printer, const Node *node) {
  Text *text = printer->text;
  switch (node->kind) {
  case NODE_REFERENCE: print_variable(printer, node->reference); break;
  case NODE_LAMBDA:
    text_add(text, "(");
    if (node->lambda.parameter != NULL) print_variable(printer, node->lambda.parameter);
    text_add(text, " -> ");
    print_then(printer, node->lambda.body, ")");
    break;
  case NODE_CALL:
    print_then(printer, node->call.function, "(");
    print_then(printer, node->call.argument, ")");
    break;
  case NODE_BLOCK: print_block(printer, node); break;
  case NODE_STRUCT: print_struct(printer, node); break;
  case NODE_SELECTION:
    print(printer, node->selection.source);
    text_add(text, "[%zu]", node->selection.index);
    break;
  case NODE_INTRINSIC: text_add(text, "%s", node->op->name); break;
  case NODE_LITERAL: print_axis(text, node->literal.value, 0, &(size_t){0}); break;
  case NODE_PARAMETER:
    text_add(text, "parameter[%s]#%.8s", node->frozen->name, node->frozen->digest.text);
    break;
  case NODE_EXTERNAL:
    text_add(text, "%s#%08" PRIx32, node->type->kind == TYPE_FUNCTION ? "comp" : "data",
             (uint32_t)hash_bytes(node->external->payload.bytes, node->external->payload.length));
    break;
  case NODE_PLACEMENT: text_add(text, "%s", node->placement->name); break;
  }
}

void node_print(const Node *node, Text *text) {
  Printer printer = {.text = text};
  print(&printer, node);
  map_destroy(&printer.numbers);
  arena_destroy(&printer.arena);
}
