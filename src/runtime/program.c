#include "runtime/program.h"

#include "compiler/expand.h"
#include "runtime/offload/offload.h"
#include "runtime/reference.h"
#include "runtime/stage/lower.h"
#include "runtime/stage/schedule.h"
#include "values/cardinality.h"

struct Program {
  Unit *unit;
  Types *types;
  ProgramOptions options;
  const Node *lambda;
  const Schedule *schedule; /* NULL if the IR is walked */
  Team team;
  PassRunner **runners;  /* by stage, made when first needed */
  HansaStage **offloads; /* in their place, with a lent engine */

  const Node **partials; /* likewise */
  Map functions;         /* from lambdas to computations, which `kept` owns */
  Arena kept;

  /* The call in progress. */
  ProgramCall call;
  size_t stage;
  Value **registers;
  Value **gathered; /* room for the values of any list of registers or ports */
  size_t client_count;
};

static bool prepare_stages(Program *program, Builder *builder) {
  const ProgramOptions *options = &program->options;
  const Stages *stages = compile_stages(builder, program->lambda);
  program->schedule = schedule_create(builder, stages, options->observed);
  if (program->schedule == NULL) return false;
  size_t count = program->schedule->register_count;
  program->runners = builder_allocate(builder, stages->stages.count, sizeof(PassRunner *));
  program->offloads = builder_allocate(builder, stages->stages.count, sizeof(HansaStage *));
  program->partials = builder_allocate(builder, stages->stages.count, sizeof(Node *));
  program->registers = builder_allocate(builder, count, sizeof(Value *));
  program->gathered = builder_allocate(builder, count + stages->outputs.count, sizeof(Value *));
  bool ok = !builder_failed(builder) && team_create(&program->team, options->pool, options->spares,
                                                    program->unit, builder->error);
  program->team.rounds = options->rounds;
  return ok;
}

static Program *create(Types *types, const Node *lambda, Value *owner,
                       const ProgramOptions *options, Error *error) {
  Program *program = memory_allocate(1, sizeof *program, error);
  if (program == NULL) return NULL;
  *program = (Program){.unit = unit_create(error), .types = types, .options = *options};
  if (program->unit != NULL) {
    Builder builder = {.arena = &program->unit->arena, .types = types, .error = error};
    if (owner != NULL) lambda = computation_borrow(&builder, owner);
    program->lambda = compile_expand(&builder, build_lambda(&builder, lambda));
    if (program->lambda != NULL && (options->reference || !stages_possible(program->lambda) ||
                                    prepare_stages(program, &builder)))
      return program;
  }
  program_destroy(program);
  return NULL;
}

Program *program_create(Types *types, const Node *lambda, const ProgramOptions *options,
                        Error *error) {
  return create(types, lambda, NULL, options, error);
}

Program *program_from(Types *types, Value *computation, const ProgramOptions *options,
                      Error *error) {
  return create(types, NULL, computation, options, error);
}

void program_destroy(Program *program) {
  if (program == NULL) return;
  for (size_t i = 0; program->offloads != NULL && i < program->schedule->stages->stages.count;
       i++) {
    pass_runner_destroy(program->runners[i]);
    offload_destroy(program->offloads[i]);
  }
  team_destroy(&program->team);
  map_destroy(&program->functions);
  arena_destroy(&program->kept);
  unit_release(program->unit);
  memory_free(program);
}

Value *program_function(Program *program, const Node *lambda, Error *error) {
  Value *function = map_get(&program->functions, lambda);
  if (function != NULL) return function;
  function = arena_keep(&program->kept, computation_create(program->unit, lambda, error), error);
  return function != NULL && map_put(&program->functions, lambda, function, error) ? function
                                                                                   : NULL;
}

Value *program_partial(Program *program, Error *error) {
  const Node **partial = &program->partials[program->stage];
  const Phase *phase = &program->schedule->phases[program->stage];
  Builder builder = {.arena = &program->unit->arena, .types = program->types, .error = error};
  if (*partial == NULL)
    *partial = lower_partial(&builder, program_stage(program), &phase->pass, &phase->captures);
  return *partial != NULL ? program_function(program, *partial, error) : NULL;
}

const Stage *program_stage(const Program *program) {
  return &program->schedule->stages->stages.items[program->stage];
}

bool program_visit_partials(Program *program,
                            bool (*visit)(void *state, Value *partial, Error *error), void *state,
                            Error *error) {
  const Schedule *schedule = program->schedule;
  for (program->stage = 0; schedule != NULL && program->stage < schedule->stages->stages.count;
       program->stage++) {
    if (schedule->phases[program->stage].pass.work == NULL) continue;
    Value *partial = program_partial(program, error);
    if (partial == NULL || !visit(state, partial, error)) return false;
  }
  return true;
}

/* ---- One stage ---- */

static Value **gather(Program *program, const Registers *registers) {
  for (size_t i = 0; i < registers->count; i++)
    program->gathered[i] = program->registers[registers->items[i]];
  return program->gathered;
}

static Value *delegate_piece(Program *program, const Piece *piece, Value *argument, Error *error) {
  Value *function = program_function(program, piece->function, error);
  if (function == NULL) return NULL;
  Value **reads = gather(program, &piece->reads);
  for (size_t i = 0; i < piece->reads.count; i++) value_retain(reads[i]);
  Value *packed =
      value_tuple(error, argument != NULL ? value_retain(argument) : value_struct(NULL, 0, error),
                  value_struct(reads, piece->reads.count, error));
  Delegate *delegate = program->call.delegate;
  Value *result = packed != NULL ? delegate->call(delegate, function, packed, error) : NULL;
  value_release(packed);
  return result;
}

static Value *call_piece(Program *program, const Piece *piece, Value *argument, Error *error) {
  if (program->call.delegate != NULL) return delegate_piece(program, piece, argument, error);
  Routine *routine = team_routine(&program->team, 0, piece->function, 0, error);
  if (routine == NULL) return NULL;
  return routine_call_closed(routine, argument, gather(program, &piece->reads), error);
}

static bool run_server(Program *program, const Phase *phase, Error *error) {
  if (phase->written.count == 0 && !phase->server.function->prints) return true;
  Value *results = call_piece(program, &phase->server, NULL, error);
  if (results == NULL) return false;
  for (size_t i = 0; i < phase->written.count; i++)
    program->registers[phase->written.items[i]] = value_retain(results->items[i]);
  value_release(results);
  return true;
}

/* The register as a placed value. */
static Value *placed(const Program *program, size_t index, bool varies, const Placement *placement,
                     Error *error) {
  Value *value = value_retain(program->registers[index]);
  return varies ? value : value_all_equal(placement, value, error);
}

typedef struct {
  Evaluator evaluator;
  Program *program;
  const Piece *selector;
} Selector;

static Value *call_selector(Evaluator *evaluator, Value *function, Value *argument) {
  (void)function;
  Selector *selector = (Selector *)evaluator;
  return call_piece(selector->program, selector->selector, argument, evaluator->error);
}

static bool run_selection(Program *program, const Selection *selection, Error *error) {
  Value *operands[] = {
      placed(program, selection->operands[0], selection->keys_vary, &placement_clients, error),
      placed(program, selection->operands[1], false, &placement_server, error),
      placed(program, selection->operands[2], false, &placement_server, error),
      value_container(VALUE_STRUCT, 0, error)}; /* stands for the selector */
  Value *argument = value_struct(operands, COUNT_OF(operands), error);
  if (argument == NULL) return false;
  const Node *call = selection->exchange->call, *function = call->call.function;
  Selector selector = {
      {.call = call_selector, .client_count = program->client_count, .error = error},
      program,
      &selection->selector};
  Value *parts =
      function->op->evaluate(&selector.evaluator, function->op, function->type, argument);
  value_release(argument);
  program->registers[selection->result] = parts;
  if (parts == NULL) error_locate(error, call->span);
  return parts != NULL;
}

static bool run_pass_here(Program *program, size_t stage, PassCall *call, Error *error) {
  const Pass *pass = &program->schedule->phases[stage].pass;
  if (program->options.lent != NULL) {
    HansaStage **offload = &program->offloads[stage];
    if (*offload == NULL) *offload = offload_create(program->options.lent, pass, error);
    return *offload != NULL && offload_run(*offload, call, error);
  }
  PassRunner **runner = &program->runners[stage];
  if (*runner == NULL) {
    /* The earlier stages may never run again, and each has a plan for every size of client. */
    for (size_t i = 0; i < program->team.count; i++)
      if (program->team.machines[i] != NULL) machine_trim(program->team.machines[i]);
    *runner = pass_runner_create(pass, &program->team, error);
  }
  return *runner != NULL && pass_run(*runner, call, error);
}

static bool run_clients(Program *program, size_t stage, Error *error) {
  const Phase *phase = &program->schedule->phases[stage];
  Delegate *delegate = program->call.delegate;
  if (phase->pass.work == NULL) return true;
  PassCall call = {.shared = program->registers[phase->shared],
                   .columns = gather(program, &phase->columns),
                   .client_count = program->client_count,
                   .thread_limit = program->call.thread_limit,
                   .kept = program->gathered + phase->columns.count};
  HansaSpan span = trace_open("Stage", "Clients");
  if (!trace_close(&span, delegate != NULL
                              ? delegate->run_pass(delegate, program, &phase->pass, &call, error)
                              : run_pass_here(program, stage, &call, error)))
    return false;
  program->registers[phase->accumulator] = call.accumulator;
  for (size_t i = 0; i < phase->kept.count; i++)
    program->registers[phase->kept.items[i]] = call.kept[i];
  return true;
}

static bool run_collection(Program *program, Collection collection, Error *error) {
  Value *sequence = value_container(VALUE_SEQUENCE, program->client_count, error);
  program->registers[collection.sequence] = sequence;
  for (size_t i = 0; sequence != NULL && i < sequence->count; i++) {
    sequence->items[i] = value_member(program->registers[collection.members], i, error);
    if (sequence->items[i] == NULL) return fail_note(error, "at client %zu", i);
  }
  return sequence != NULL;
}

static bool report_transfer(Program *program, const Transfer *transfer, Error *error) {
  Delivery delivery = {transfer->op, transfer->to_clients, transfer->member, NULL,
                       program->client_count};
  if (transfer->value != NO_REGISTER) {
    delivery.value = placed(program, transfer->value, transfer->varies, &placement_clients, error);
    if (delivery.value == NULL) return false;
  }
  const Observer *observer = activity()->observer;
  bool ok = observer->observe(observer->state, &delivery, error);
  value_release(delivery.value);
  return ok;
}

static void clear_register(Program *program, size_t index) {
  value_release(program->registers[index]);
  program->registers[index] = NULL;
}

static bool run_stage(Program *program, size_t stage, Error *error) {
  const Phase *phase = &program->schedule->phases[stage];
  program->stage = stage;
  HansaSpan span = trace_open("Stage", "Server");
  bool ok = trace_close(&span, check_cancelled(program->team.cancelled, error) &&
                                   run_server(program, phase, error));
  for (size_t i = 0; ok && i < phase->selections.count; i++)
    ok = run_selection(program, &phase->selections.items[i], error);
  ok = ok && run_clients(program, stage, error);
  for (size_t i = 0; ok && i < phase->collections.count; i++)
    ok = run_collection(program, phase->collections.items[i], error);
  for (size_t i = 0; ok && i < phase->transfers.count; i++)
    ok = report_transfer(program, &phase->transfers.items[i], error);
  for (size_t i = 0; i < phase->released.count; i++)
    clear_register(program, phase->released.items[i]);
  return ok;
}

/* ---- One call ---- */

/* Loads the value's leaves into the input ports from *port on, and moves past them. */
static bool load_inputs(Program *program, Value *value, const Type *type, size_t *port,
                        Error *error) {
  value_leaves(value, type, program->gathered);
  for (size_t i = 0; i < type->leaf_count; i++, ++*port) {
    Value *leaf = program->gathered[i];
    bool whole = leaf->kind != VALUE_FEDERATED ||
                 program->schedule->stages->inputs.items[*port].home.at_clients;
    leaf = whole ? value_retain(leaf) : value_member(leaf, 0, error);
    program->registers[program->schedule->inputs.items[*port]] = leaf;
    if (leaf == NULL) return false;
  }
  return true;
}

static bool load_source(Program *program, const Node *source, size_t *port, Error *error) {
  Value *value = external_run_for(source, NULL, program->client_count, error);
  bool ok = value != NULL && load_inputs(program, value, source->type, port, error);
  value_release(value);
  return ok;
}

static Value *take_output(Program *program, size_t index, Error *error) {
  const Port *port = &program->schedule->stages->outputs.items[index];
  Value *value = value_retain(program->registers[program->schedule->outputs.items[index]]);
  if (port->type->kind != TYPE_FEDERATED || port->home.at_clients) return value;
  return value_all_equal(port->type->placement, value, error);
}

static Value *run_stages(Program *program, Value *argument, Error *error) {
  const Stages *stages = program->schedule->stages;
  const Type *type = program->lambda->type;
  size_t port = 0;
  bool ok = argument == NULL || load_inputs(program, argument, type->parameter, &port, error);
  for (size_t i = 0; ok && i < stages->sources.count; i++)
    ok = load_source(program, stages->sources.items[i], &port, error);
  for (size_t i = 0; ok && i < stages->stages.count; i++) ok = run_stage(program, i, error);
  if (!ok) return NULL;
  for (size_t i = 0; i < stages->outputs.count; i++)
    program->gathered[i] = take_output(program, i, error);
  Value *result = value_from_leaves(type->result, program->gathered, error);
  return value_spread(result, type->result, program->client_count, error);
}

Value *program_call(Program *program, Value *argument, ProgramCall call, Error *error) {
  if (program->schedule == NULL)
    return reference_call(program->lambda, argument, call.default_client_count, error);
  program->call = call;
  program->client_count = call.default_client_count;
  program->team.cancelled = activity()->cancelled;
  if (!check_argument(argument, program->lambda->type, &program->client_count, error)) return NULL;
  Value *result = run_stages(program, argument, error);
  for (size_t i = 0; i < program->schedule->register_count; i++) clear_register(program, i);
  return result;
}
