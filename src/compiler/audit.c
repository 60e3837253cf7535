#include "compiler/audit.h"

#include <inttypes.h>

#include "compiler/expand.h"
#include "compiler/folds.h"
#include "types/notation.h"

typedef LIST(Flow) Flows;

static int64_t bytes_of(const Type *type) {
  if (type->kind != TYPE_STRUCT)
    return type_is_fixed(type) ? (int64_t)shape_bytes(&type->shape) : UNKNOWN;
  int64_t total = 0;
  for (size_t i = 0; i < type->count; i++) {
    int64_t part = bytes_of(type->fields[i].type);
    if (part == UNKNOWN || __builtin_add_overflow(total, part, &total)) return UNKNOWN;
  }
  return total;
}

static void add_flow(Builder *builder, Flows *flows, Flow flow) {
  if (!builder_failed(builder) && flow.type->leaf_count > 0)
    (void)list_push(flows, flow, builder->error);
}

static Flow flow_of(FlowKind kind, size_t stage, const Exchange *exchange, const Type *type) {
  const Op *op = node_called_op(exchange->call);
  return (Flow){kind, stage, op->name, op->secure, type, bytes_of(type), exchange->call->span};
}

static void add_stage(Builder *builder, Flows *flows, const Stage *stage, size_t index) {
  for (const Exchange *each = stage->broadcasts.items;
       each != NULL && each < stage->broadcasts.items + stage->broadcasts.count; each++)
    add_flow(builder, flows, flow_of(FLOW_BROADCAST, index, each, each->operands[0]->type));
  for (size_t i = 0; i < stage->selects.count; i++) {
    const Exchange *select = &stage->selects.items[i];
    const Type *keys = select->operands[0]->type;
    add_flow(builder, flows, flow_of(FLOW_KEYS, index, select, keys));
    Flow parts = flow_of(FLOW_SELECTED, index, select, select->result->type);
    int64_t each = bytes_of(parts.type->member);
    if (each == UNKNOWN || __builtin_mul_overflow(each, keys->shape.dims[0], &parts.byte_count))
      parts.byte_count = UNKNOWN;
    add_flow(builder, flows, parts);
  }
  for (size_t i = 0; i < stage->aggregations.count; i++) {
    const Exchange *exchange = &stage->aggregations.items[i];
    const Node *member = exchange_member(builder, exchange);
    if (member != NULL && exchange->operands[0]->type->leaf_count > 0)
      add_flow(builder, flows,
               flow_of(exchange_folds(exchange) ? FLOW_AGGREGATED : FLOW_COLLECTED, index, exchange,
                       member->type));
  }
}

bool audit_create(Builder *builder, const Node *lambda, Audit *audit) {
  const Stages *stages =
      compile_plain_stages(builder, compile_expand(builder, build_lambda(builder, lambda)));
  if (stages == NULL) return false;
  Flows flows = {0};
  for (size_t i = 0; i < stages->stages.count; i++) {
    add_stage(builder, &flows, &stages->stages.items[i], i);
    for (size_t j = 0; j < stages->outputs.count; j++) {
      const Port *port = &stages->outputs.items[j];
      if (port->home.at_clients && port->home.stage == i)
        add_flow(builder, &flows,
                 (Flow){FLOW_RETURNED,
                        i,
                        "the result",
                        false,
                        port->atom->type,
                        bytes_of(port->atom->type),
                        {0}});
    }
  }
  *audit = (Audit){flows.items, flows.count,
                   flows.count > 0 ? flows.items[flows.count - 1].stage + 1 : 0};
  return arena_adopt(builder->arena, memory_free, flows.items, builder->error) &&
         !builder_failed(builder);
}

int64_t audit_bytes(const Audit *audit, bool to_client) {
  int64_t total = 0;
  for (size_t i = 0; i < audit->count; i++) {
    const Flow *flow = &audit->flows[i];
    if (flow_reaches_client(flow) != to_client || flow->kind == FLOW_RETURNED) continue;
    if (flow->byte_count == UNKNOWN || __builtin_add_overflow(total, flow->byte_count, &total))
      return UNKNOWN;
  }
  return total;
}

const char *flow_kind_name(const Flow *flow) {
  static const char *const names[] = {"broadcast",  "selected",  "keys",
                                      "aggregated", "collected", "returned"};
  return names[flow->kind];
}

static void print_size(const Flow *flow, Text *text) {
  if (flow->byte_count == UNKNOWN)
    text_add(text, "size depends on the data");
  else
    text_add(text, "%" PRId64 " bytes", flow->byte_count);
  if (!flow_reaches_client(flow)) text_add(text, flow->secure ? ", secure" : ", not secure");
}

static void print_flow(const Flow *flow, Text *text) {
  static const char *const warnings[] = {
      [FLOW_KEYS] = "the server sees each client's keys",
      [FLOW_COLLECTED] = "collected whole: the server sees each client's value",
      [FLOW_RETURNED] = "returned whole: whoever holds the result sees each client's value"};
  text_add(text, "  %s through %s (",
           flow_reaches_client(flow) ? "to each client  " : "from each client", flow->through);
  print_size(flow, text);
  text_add(text, ")");
  if (flow->span.source != NULL)
    text_add(text, " at %s:%zu", flow->span.source->name, span_line(flow->span));
  text_add(text, "\n      %s\n", type_label(flow->type).text);
  if (flow_is_individual(flow)) text_add(text, "      ! %s\n", warnings[flow->kind]);
}

void audit_print(const Audit *audit, Text *text) {
  if (audit->count == 0) text_add(text, "Nothing moves between the server and the clients.\n");
  for (size_t i = 0; i < audit->count; i++) {
    if (i == 0 || audit->flows[i].stage != audit->flows[i - 1].stage)
      text_add(text, "stage %zu\n", audit->flows[i].stage + 1);
    print_flow(&audit->flows[i], text);
  }
}

static void add_quoted(Text *text, const char *words) {
  for (; *words != '\0'; words++)
    text_add(text, *words == '"' || *words == '\\' ? "\\%c" : "%c", *words == '\n' ? ' ' : *words);
}

void audit_draw(const Audit *audit, Text *text) {
  text_add(text, "digraph stages {\n  node [shape=box];\n  server0 [label=\"server\"];\n");
  for (size_t i = 0; i < audit->stage_count; i++)
    text_add(text,
             "  clients%zu [label=\"clients, stage %zu\", shape=box3d];\n  server%zu "
             "[label=\"server\"];\n  server%zu -> server%zu [style=dotted];\n",
             i, i + 1, i + 1, i, i + 1);
  for (size_t i = 0; i < audit->count; i++) {
    const Flow *flow = &audit->flows[i];
    if (flow_reaches_client(flow))
      text_add(text, "  server%zu -> clients%zu", flow->stage, flow->stage);
    else
      text_add(text, "  clients%zu -> server%zu", flow->stage,
               flow->stage + (flow->kind != FLOW_KEYS));
    text_add(text, " [color=%s, label=\"%s\\n",
             flow_is_individual(flow) ? "red"
             : flow->secure           ? "darkgreen"
                                      : "black",
             flow->through);
    add_quoted(text, type_label(flow->type).text);
    text_add(text, "\\n");
    print_size(flow, text);
    text_add(text, "\"];\n");
  }
  text_add(text, "}\n");
}
