/* Cuts a federated program wherever it must wait for all the clients.
 *
 * The stages are one flat list of call-dominant locals, dealt out in order, with the placements
 * stripped: a variable stands for one member. Zips vanish, and maps are inlined. A value that is
 * the same at all clients lives at the server, so what the clients really receive in a stage is the
 * server's leaves that its client work and its aggregations read (captures_find).
 *
 * Server work and exchanges come as early as they can. Client work comes as late as it can, so that
 * little is kept from one stage to the next. No exchange is dropped or merged. */
#ifndef HANSA_COMPILER_STAGES_H
#define HANSA_COMPILER_STAGES_H

#include "ir/builder.h"
#include "ir/op.h"

/* A call that moves values between the server and the clients. */
typedef struct {
  const Node *call; /* as written: its operation, its placed types and its span */
  const Node *operands[MAX_PARAMETERS]; /* atoms and lambdas over the stages' variables */
  const Variable *result;               /* NULL for a broadcast, whose operand stands for it */
} Exchange;

static inline bool exchange_is_placed(const Exchange *exchange, size_t operand) {
  return exchange->operands[operand] != NULL &&
         call_operand(exchange->call, operand)->type->kind == TYPE_FEDERATED;
}
/* Whether an aggregation has a fold; if not, it is `collect`. */
static inline bool exchange_folds(const Exchange *exchange) {
  return node_called_op(exchange->call)->kind == OP_FEDERATED_AGGREGATE;
}

/* A local that is such a call, with its operands and its result still placed. */
Exchange exchange_as_written(const Local *local);

typedef LIST(Exchange) ExchangeList;
typedef LIST(Local) LocalList;

/* In the order that its parts happen. The last stage has no aggregation. */
typedef struct {
  LocalList server;
  ExchangeList broadcasts; /* federated_value_at_clients too */
  ExchangeList selects;    /* keys that differ between clients come from an earlier stage */
  LocalList clients;
  ExchangeList aggregations; /* `collect` too; their results are at the next stage's server */
} Stage;

/* Where and when a value is made. */
typedef struct {
  bool at_clients;
  size_t stage;
  const Node *cause; /* the aggregation or select that it waits for; NULL in stage 0 */
} Home;

/* A leaf of the program's parameter or result. */
typedef struct {
  const Type *type; /* with its placement, if it has one */
  const Node *atom; /* its member; for an input, a reference */
  Home home;
} Port;

typedef struct {
  const Node *lambda;
  LIST(const Node *) sources; /* external data with placements, which the caller resolves */
  LIST(Port) inputs;          /* the parameter's leaves, and then those of each source */
  LIST(Port) outputs;
  LIST(Stage) stages; /* at least one */
  Map homes;
} Stages;

/* Whether the program can be cut: it passes no function around, and has no custom placement, no
 * placement as a value, and no external function that sees a placed value. */
bool stages_possible(const Node *lambda);
/* Takes such a lambda from compile_expand. The builder's arena owns the result. */
const Stages *compile_stages(Builder *builder, const Node *lambda);
/* The same, but refuses a lambda that cannot be cut. */
const Stages *compile_plain_stages(Builder *builder, const Node *lambda);

/* The server's locals of every stage, and perhaps the clients' too, in order and in the arena. */
LocalList stages_locals(Builder *builder, const Stages *stages, bool with_clients);
/* The members at a run of ports, which are the leaves of that type, as one atom. */
const Node *stages_atom(Builder *builder, const Port *ports, const Type *type);
/* From here on, the replay reads such a run of inputs from `members`. */
void stages_bind(Replay *replay, const Port *inputs, const Type *type, const Node *members);

/* The latest home of the variables that the node reads. At the clients if any of them is. */
Home stages_home(const Stages *stages, const Node *node);

/* The type with every placed type replaced by its member. */
const Type *type_stripped(Builder *builder, const Type *type);

#endif
