/* Works from the last stage to the first, so that each knows what the later ones need of it. */
#include "runtime/stage/schedule.h"

#include "ir/captures.h"
#include "ir/walk.h"
#include "runtime/stage/lower.h"

typedef struct {
  size_t index;
  bool read;
} Register;

/* The atoms whose values a stage must put in registers. */
typedef struct {
  NodeList server, clients;
} Duties;

typedef struct {
  Builder *builder;
  const Stages *stages;
  Schedule *schedule;
  Map registers; /* by variable */
  Duties *duties;
  Phase *reader; /* the phase at hand; NULL for the program's outputs */
  Error *error;
} Scheduler;

static void push(Scheduler *scheduler, Registers *registers, size_t index) {
  if (!builder_failed(scheduler->builder)) (void)list_push(registers, index, scheduler->error);
}

/* `variable` may be NULL. Gives NULL on failure. */
static Register *add_register(Scheduler *scheduler, const Variable *variable) {
  Register *added = builder_allocate(scheduler->builder, 1, sizeof *added);
  if (added == NULL) return NULL;
  added->index = scheduler->schedule->register_count++;
  bool ok = variable == NULL || map_put(&scheduler->registers, variable, added, scheduler->error);
  return ok ? added : NULL;
}

static size_t index_of(const Register *found) { return found != NULL ? found->index : NO_REGISTER; }

static Register *add_duty(Scheduler *scheduler, const Node *atom, Home home,
                          const Variable *variable) {
  Register *added = add_register(scheduler, variable);
  if (added == NULL) return NULL;
  Duties *duties = &scheduler->duties[home.stage];
  Phase *phase = &scheduler->schedule->phases[home.stage];
  NodeList *atoms = home.at_clients ? &duties->clients : &duties->server;
  push(scheduler, home.at_clients ? &phase->kept : &phase->written, added->index);
  return list_push(atoms, atom, scheduler->error) ? added : NULL;
}

/* The register that will hold the atom on that side, by the end of that stage at the latest. */
static size_t need(Scheduler *scheduler, const Node *atom, bool at_clients, size_t stage) {
  if (builder_failed(scheduler->builder)) return NO_REGISTER;
  Home home = stages_home(scheduler->stages, atom);
  Register *found = NULL;
  if (atom->kind != NODE_REFERENCE || home.at_clients != at_clients) {
    found = add_duty(scheduler, atom, (Home){at_clients, stage, NULL}, NULL);
  } else {
    found = map_get(&scheduler->registers, atom->reference);
    if (found == NULL) found = add_duty(scheduler, atom, home, atom->reference);
  }
  if (found == NULL) return NO_REGISTER;
  if (!found->read && scheduler->reader != NULL)
    push(scheduler, &scheduler->reader->released, found->index);
  found->read = true;
  return found->index;
}

static void need_all(Scheduler *scheduler, const CaptureList *variables, bool at_clients,
                     Registers *registers) {
  for (size_t i = 0; i < variables->count; i++) {
    const Node *atom = node_reference(scheduler->builder, variables->items[i].variable);
    push(scheduler, registers, need(scheduler, atom, at_clients, 0));
  }
}

static void close_piece(Scheduler *scheduler, const Node *lambda, Piece *piece) {
  CaptureList reads = {0};
  if (lambda != NULL && captures_find_whole(lambda, &reads, scheduler->error)) {
    piece->function = build_closed(scheduler->builder, lambda, &reads, 1);
    need_all(scheduler, &reads, false, &piece->reads);
  }
  memory_free(reads.items);
}

static void add_transfer(Scheduler *scheduler, size_t stage, const Exchange *exchange,
                         bool to_clients, const Node *atom) {
  if (builder_failed(scheduler->builder)) return;
  Transfer transfer = {node_called_op(exchange->call), to_clients, atom->type, NO_REGISTER,
                       stages_home(scheduler->stages, atom).at_clients};
  if (!atom->type->known || !type_is_tensors(atom->type, DTYPES_NUMBER | DTYPES_BOOL))
    transfer.value = need(scheduler, atom, transfer.varies, stage);
  (void)list_push(&scheduler->reader->transfers, transfer, scheduler->error);
}

static void add_transfers(Scheduler *scheduler, size_t index) {
  const Stage *stage = &scheduler->stages->stages.items[index];
  for (size_t i = 0; i < stage->broadcasts.count; i++)
    add_transfer(scheduler, index, &stage->broadcasts.items[i], true,
                 stage->broadcasts.items[i].operands[0]);
  for (size_t i = 0; i < stage->selects.count; i++) {
    const Exchange *select = &stage->selects.items[i];
    add_transfer(scheduler, index, select, false, select->operands[0]);
    add_transfer(scheduler, index, select, true,
                 node_reference(scheduler->builder, select->result));
  }
  for (size_t i = 0; i < stage->aggregations.count; i++) {
    const Exchange *aggregation = &stage->aggregations.items[i];
    for (size_t j = 0; j < MAX_PARAMETERS; j++)
      if (exchange_is_placed(aggregation, j))
        add_transfer(scheduler, index, aggregation, false, aggregation->operands[j]);
  }
}

static void add_collections(Scheduler *scheduler, size_t index) {
  const ExchangeList *aggregations = &scheduler->stages->stages.items[index].aggregations;
  for (size_t i = 0; i < aggregations->count && !builder_failed(scheduler->builder); i++) {
    const Exchange *exchange = &aggregations->items[i];
    if (exchange_folds(exchange)) continue;
    Collection collection = {need(scheduler, exchange->operands[0], true, index),
                             index_of(map_get(&scheduler->registers, exchange->result))};
    (void)list_push(&scheduler->reader->collections, collection, scheduler->error);
  }
}

static bool any_prints(const LocalList *locals) {
  for (size_t i = 0; i < locals->count; i++)
    if (locals->items[i].value->prints) return true;
  return false;
}

static void add_pass(Scheduler *scheduler, size_t index, const Variable *accumulator) {
  Builder *builder = scheduler->builder;
  Phase *phase = scheduler->reader;
  const NodeList *kept = &scheduler->duties[index].clients;
  if (builder_failed(builder) || (accumulator->type->count == 0 && kept->count == 0 &&
                                  !any_prints(&scheduler->stages->stages.items[index].clients)))
    return;
  PassInputs inputs = {0};
  if (lower_pass(builder, scheduler->stages, index, kept, &phase->pass, &inputs)) {
    phase->accumulator = index_of(map_get(&scheduler->registers, accumulator));
    phase->shared = need(scheduler, captures_atom(builder, &inputs.shared), false, index);
    need_all(scheduler, &inputs.columns, true, &phase->columns);
  }
  phase->captures = inputs.shared;
  memory_free(inputs.columns.items);
}

static void add_selections(Scheduler *scheduler, size_t index) {
  const ExchangeList *selects = &scheduler->stages->stages.items[index].selects;
  Phase *phase = scheduler->reader;
  for (size_t i = 0; i < selects->count && !builder_failed(scheduler->builder); i++) {
    const Exchange *exchange = &selects->items[i];
    if (!list_push(&phase->selections, (Selection){.exchange = exchange}, scheduler->error)) return;
    Selection *selection = &phase->selections.items[i];
    selection->keys_vary = stages_home(scheduler->stages, exchange->operands[0]).at_clients;
    for (size_t j = 0; j < COUNT_OF(selection->operands); j++) {
      bool at_clients = j == 0 && selection->keys_vary;
      selection->operands[j] =
          need(scheduler, exchange->operands[j], at_clients, index - at_clients);
    }
    close_piece(scheduler, exchange->operands[COUNT_OF(selection->operands)], &selection->selector);
    selection->result = index_of(map_get(&scheduler->registers, exchange->result));
  }
}

/* Registers that the runner itself fills. Gives each stage's accumulator. */
static const Variable **add_given(Scheduler *scheduler) {
  Builder *builder = scheduler->builder;
  const Stages *stages = scheduler->stages;
  for (size_t i = 0; i < stages->inputs.count; i++)
    push(scheduler, &scheduler->schedule->inputs,
         index_of(add_register(scheduler, stages->inputs.items[i].atom->reference)));
  const Variable **accumulators = builder_allocate(builder, stages->stages.count, sizeof(void *));
  for (size_t i = 0; accumulators != NULL && i < stages->stages.count; i++) {
    const Stage *stage = &stages->stages.items[i];
    accumulators[i] = variable_create(builder, NULL, lower_accumulator_type(builder, stage));
    add_register(scheduler, accumulators[i]);
    for (size_t j = 0; j < stage->selects.count; j++)
      add_register(scheduler, stage->selects.items[j].result);
    for (size_t j = 0; j < stage->aggregations.count; j++)
      if (!exchange_folds(&stage->aggregations.items[j]))
        add_register(scheduler, stage->aggregations.items[j].result);
  }
  return accumulators;
}

static void add_phases(Scheduler *scheduler, bool observed) {
  const Stages *stages = scheduler->stages;
  const Variable **accumulators = add_given(scheduler);
  for (size_t i = 0; i < stages->outputs.count; i++) {
    const Port *port = &stages->outputs.items[i];
    push(scheduler, &scheduler->schedule->outputs,
         need(scheduler, port->atom, port->home.at_clients, port->home.stage));
  }
  for (size_t i = stages->stages.count; i-- > 0 && !builder_failed(scheduler->builder);) {
    scheduler->reader = &scheduler->schedule->phases[i];
    if (observed) add_transfers(scheduler, i);
    add_collections(scheduler, i);
    add_pass(scheduler, i, accumulators[i]);
    add_selections(scheduler, i);
    const Node *server =
        lower_server(scheduler->builder, stages, i, i > 0 ? accumulators[i - 1] : NULL,
                     &scheduler->duties[i].server);
    close_piece(scheduler, server, &scheduler->reader->server);
  }
}

static void schedule_release(void *object) {
  Schedule *schedule = object;
  for (size_t i = 0; i < schedule->stages->stages.count; i++) {
    Phase *phase = &schedule->phases[i];
    for (size_t j = 0; j < phase->selections.count; j++)
      memory_free(phase->selections.items[j].selector.reads.items);
    void *lists[] = {phase->server.reads.items, phase->written.items,  phase->selections.items,
                     phase->columns.items,      phase->kept.items,     phase->collections.items,
                     phase->transfers.items,    phase->released.items, phase->captures.items};
    for (size_t j = 0; j < COUNT_OF(lists); j++) memory_free(lists[j]);
  }
  memory_free(schedule->inputs.items);
  memory_free(schedule->outputs.items);
}

const Schedule *schedule_create(Builder *builder, const Stages *stages, bool observed) {
  Schedule *schedule = builder_allocate(builder, 1, sizeof *schedule);
  if (schedule == NULL) return NULL;
  size_t count = stages->stages.count;
  *schedule = (Schedule){.stages = stages,
                         .phases = builder_allocate(builder, count, sizeof(Phase)),
                         .register_count = NO_REGISTER + 1};
  Scheduler scheduler = {.builder = builder,
                         .stages = stages,
                         .schedule = schedule,
                         .duties = builder_allocate(builder, count, sizeof(Duties)),
                         .error = builder->error};
  if (builder_failed(builder) ||
      !arena_adopt(builder->arena, schedule_release, schedule, builder->error))
    return NULL;
  add_phases(&scheduler, observed);
  for (size_t i = 0; i < count; i++) {
    memory_free((void *)scheduler.duties[i].server.items);
    memory_free((void *)scheduler.duties[i].clients.items);
  }
  map_destroy(&scheduler.registers);
  return builder_failed(builder) ? NULL : schedule;
}
