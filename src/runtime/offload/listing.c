#include "runtime/offload/listing.h"

#include <assert.h>
#include <inttypes.h>

#include "base/map.h"
#include "base/text.h"
#include "ir/walk.h"
#include "ops/tensor.h"

typedef LIST(size_t) Slots;

typedef struct {
  Listing *listing;
  Text text;
  Arena arena;
  Map slots; /* from a variable to its leaves' slots, and from a constant to its own */
  Error *error;
} Writer;

bool listing_has_operation(const Op *op) {
  switch (op->kind) {
  case OP_TENSOR:
  case OP_LOCAL:
  case OP_IF:
  case OP_WHILE:
  case OP_SCAN:
  case OP_REDUCE:
  case OP_MAP: return op->expand == NULL;
  default: return false;
  }
}

/* Gives each leaf a new slot, under that key. */
static const size_t *add_slots(Writer *writer, const void *key, const Type *type, Value *constant) {
  size_t *slots =
      arena_allocate(&writer->arena, type->leaf_count + 1, sizeof *slots, writer->error);
  for (size_t i = 0; slots != NULL && i < type->leaf_count; i++) {
    slots[i] = writer->listing->slots.count;
    ListedSlot slot = {.type = type_leaf(type, i), .constant = constant};
    if (!list_push(&writer->listing->slots, slot, writer->error)) return NULL;
  }
  return slots != NULL && map_put(&writer->slots, key, slots, writer->error) ? slots : NULL;
}

static bool find_slots(Writer *writer, const Node *atom, Slots *found) {
  const Type *type = atom->type;
  if (atom->kind == NODE_STRUCT) {
    for (size_t i = 0; i < type->count; i++)
      if (!find_slots(writer, atom->fields[i], found)) return false;
    return true;
  }
  size_t first = 0;
  const Node *root = selection_root(atom, &first);
  Value *constant = root->kind == NODE_LITERAL     ? root->literal.value
                    : root->kind == NODE_PARAMETER ? root->frozen->tensor
                                                   : NULL;
  const size_t *slots =
      map_get(&writer->slots, constant != NULL ? constant : (const void *)root->reference);
  if (slots == NULL && constant != NULL &&
      (slots = add_slots(writer, constant, type, constant)) == NULL)
    return false;
  assert(slots != NULL); /* a pass's functions are closed */
  for (size_t i = 0; i < type->leaf_count; i++)
    if (!list_push(found, slots[first + i], writer->error)) return false;
  return true;
}

static void write_slots(Writer *writer, const size_t *slots, size_t count, bool omits_unread) {
  text_add(&writer->text, "[");
  for (size_t i = 0; i < count; i++) {
    text_add(&writer->text, "%s", i > 0 ? "," : "");
    if (omits_unread && !writer->listing->slots.items[slots[i]].is_read)
      text_add(&writer->text, "null");
    else
      text_add(&writer->text, "%zu", slots[i]);
  }
  text_add(&writer->text, "]");
}

static void write_integers(Text *text, const int64_t *integers, size_t count) {
  text_add(text, "[");
  for (size_t i = 0; i < count; i++) text_add(text, "%s%" PRId64, i > 0 ? "," : "", integers[i]);
  text_add(text, "]");
}

static bool write_reads(Writer *writer, const Node *atom) {
  Slots slots = {0};
  bool ok = find_slots(writer, atom, &slots);
  for (size_t i = 0; i < slots.count; i++)
    writer->listing->slots.items[slots.items[i]].is_read = true;
  write_slots(writer, slots.items, slots.count, false);
  memory_free(slots.items);
  return ok;
}

static bool write_function(Writer *writer, const Node *lambda);

static bool write_operand(Writer *writer, const Parameter *parameter, const Node *operand) {
  Text *text = &writer->text;
  bool ok = true;
  if (parameter_is_literal(parameter)) {
    text_add(text, "{\"integers\":");
    write_integers(text, operand->literal.value->data, operand->literal.value->count);
  } else if (operand->kind == NODE_LAMBDA) {
    text_add(text, "{\"function\":");
    ok = write_function(writer, operand);
  } else {
    text_add(text, "{\"%s\":", parameter->kind == PARAMETER_SHAPE ? "like" : "values");
    ok = write_reads(writer, operand);
  }
  text_add(text, "}");
  return ok;
}

static bool write_external(Writer *writer, const Node *node) {
  bool is_call = node->kind == NODE_CALL;
  String payload = (is_call ? node->call.function : node)->external->payload;
  text_add(&writer->text, "\"operation\":\"external\",\"payload\":\"");
  for (size_t i = 0; i < payload.length; i++)
    text_add(&writer->text, "%02x", (unsigned char)payload.bytes[i]);
  text_add(&writer->text, "\",\"operands\":[");
  return !is_call || node->call.argument == NULL ||
         write_operand(writer, &(Parameter){0}, node->call.argument);
}

static bool write_call(Writer *writer, const Node *call, const Op *op) {
  text_add(&writer->text, "\"operation\":\"%s\",\"operands\":[", op->name);
  for (size_t i = 0; i < op_parameter_count(op); i++) {
    text_add(&writer->text, "%s", i > 0 ? "," : "");
    if (!write_operand(writer, &op->parameters[i], call_operand(call, i))) return false;
  }
  return true;
}

static bool write_step(Writer *writer, const Local *local) {
  const Node *node = local->value;
  const Op *op = node_called_op(node);
  text_add(&writer->text, "{\"number\":%zu,", writer->listing->steps.count);
  if (!list_push(&writer->listing->steps, node, writer->error) ||
      !(op != NULL ? write_call(writer, node, op) : write_external(writer, node)))
    return false;
  const size_t *results = add_slots(writer, local->variable, node->type, NULL);
  if (results == NULL) return false;
  text_add(&writer->text, "],\"results\":");
  write_slots(writer, results, node->type->leaf_count, false);
  text_add(&writer->text, "}");
  return true;
}

/* An operation that only widens a type or marks a value gives its operand's own slots. */
static bool alias(Writer *writer, const Local *local) {
  Slots slots = {0};
  bool ok = list_reserve(&slots, 1, writer->error) &&
            find_slots(writer, local->value->call.argument, &slots);
  return arena_take(&writer->arena, slots.items, writer->error) != NULL && ok &&
         map_put(&writer->slots, local->variable, slots.items, writer->error);
}

static bool write_function(Writer *writer, const Node *lambda) {
  const Variable *parameter = lambda->lambda.parameter;
  const size_t *parameters = NULL;
  if (parameter != NULL &&
      (parameters = add_slots(writer, parameter, parameter->type, NULL)) == NULL)
    return false;
  Body body = lambda_body(lambda);
  text_add(&writer->text, "{\"steps\":[");
  for (size_t i = 0, written = 0; i < body.count; i++) {
    const Op *op = node_called_op(body.locals[i].value);
    bool is_alias = op == &op_identity || op == &op_stop_gradient;
    text_add(&writer->text, "%s", !is_alias && written++ > 0 ? "," : "");
    if (!(is_alias ? alias : write_step)(writer, &body.locals[i])) return false;
  }
  text_add(&writer->text, "],\"results\":");
  if (!write_reads(writer, body.result)) return false;
  text_add(&writer->text, ",\"parameters\":");
  write_slots(writer, parameters, parameters != NULL ? parameter->type->leaf_count : 0, true);
  text_add(&writer->text, "}");
  return true;
}

static void write_type(Text *text, const Type *type, bool is_constant) {
  if (type->kind == TYPE_SEQUENCE) {
    text_add(text, "{\"elements\":[");
    for (size_t i = 0; i < type->member->leaf_count; i++) {
      text_add(text, "%s", i > 0 ? "," : "");
      write_type(text, type_leaf(type->member, i), false);
    }
    text_add(text, "]}");
    return;
  }
  text_add(text, "{\"dtype\":\"%s\",%s\"sizes\":", dtype_name(type->shape.dtype),
           is_constant ? "\"constant\":true," : "");
  if (type->shape.rank == UNKNOWN)
    text_add(text, "null");
  else
    write_integers(text, type->shape.dims, (size_t)type->shape.rank);
  text_add(text, "}");
}

bool listing_write(Listing *listing, const Pass *pass, Error *error) {
  static const char *const names[] = {"work", "zero", "merge"};
  const Node *functions[] = {pass->work, pass->zero, pass->merge};
  Writer writer = {listing, .error = error};
  bool ok = true;
  for (size_t i = 0; ok && i < COUNT_OF(functions); i++) {
    text_add(&writer.text, "%s\"%s\":", i > 0 ? "," : "{", names[i]);
    ok = write_function(&writer, functions[i]);
  }
  text_add(&writer.text, ",\"slots\":[");
  for (size_t i = 0; i < listing->slots.count; i++) {
    text_add(&writer.text, "%s", i > 0 ? "," : "");
    write_type(&writer.text, listing->slots.items[i].type,
               listing->slots.items[i].constant != NULL);
  }
  text_add(&writer.text, "]}");
  listing->text = text_finish(&writer.text, ok ? error : &(Error){0});
  map_destroy(&writer.slots);
  arena_destroy(&writer.arena);
  return ok && listing->text != NULL;
}

void listing_destroy(Listing *listing) {
  memory_free(listing->text);
  memory_free(listing->slots.items);
  memory_free((void *)listing->steps.items);
}
