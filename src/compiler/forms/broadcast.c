/* BroadcastForm: the server sends something, and each client gives a result. */
#include "compiler/forms/round.h"
#include "ops/core.h"
#include "ops/operator.h"

enum { SERVER_CONTEXT, CLIENT_PROCESSING };

static void check(Builder *builder, const Bundle *form) {
  round_check_local(builder, form);
  Slot state = slot_parameter(form, SERVER_CONTEXT);
  slot_expect(builder, state, state.type != NULL, "the server's value");
  slot_feeds(builder, slot_result(form, SERVER_CONTEXT),
             slot_field(builder, slot_parameter(form, CLIENT_PROCESSING), 0, 2));
}

static void split(Builder *builder, const Node *lambda, Bundle *form) {
  const Stages *stages = round_stages(builder, lambda, form);
  if (stages == NULL) return;
  for (size_t i = 0; i < stages->stages.count; i++) {
    round_allow_only(builder, form, &stages->stages.items[i].selects, NULL);
    round_allow_only(builder, form, &stages->stages.items[i].aggregations, NULL);
  }
  const Type *result = stages->lambda->type->result;
  slot_expect(builder, (Slot){result, "the round's result"},
              leaves_are_placed(result, &placement_clients), "a value at CLIENTS");
  if (builder_failed(builder)) return;
  const Node *wanted = stages_atom(builder, stages->outputs.items, result);
  CaptureList context = round_context(builder, stages, wanted);
  Cut server = {.builder = builder, .locals = stages_locals(builder, stages, false)};
  form->parts[SERVER_CONTEXT] = round_prepare(&server, stages, &context);
  form->parts[CLIENT_PROCESSING] = round_work(builder, stages, &context, wanted, false);
  memory_free(context.items);
}

static const Node *join(Builder *builder, const Bundle *form) {
  const Node *const *parts = form->parts;
  Scope scope;
  const Node *pair = round_open(builder, &scope, form, parts[SERVER_CONTEXT]->type->parameter,
                                parts[CLIENT_PROCESSING]->type->parameter->fields[1].type);
  const Node *context =
      apply(builder, &op_federated_broadcast,
            build_mapped(builder, parts[SERVER_CONTEXT], build_select(builder, pair, 0)));
  return scope_close(builder, &scope,
                     build_mapped(builder, parts[CLIENT_PROCESSING],
                                  build_tuple(builder, context, build_select(builder, pair, 1))));
}

const BundleKind broadcast_form = {
    "broadcast", {"compute_server_context", "client_processing"}, 2, check, split, join};
