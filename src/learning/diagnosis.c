#include "learning/diagnosis.h"

#include <math.h>

#include "compiler/expand.h"
#include "ir/walk.h"
#include "programs/model_file.h"
#include "runtime/origins.h"
#include "values/members.h"

enum { MOST_NAMED = 5 };

/* ---- Words ---- */

static void add_call(Text *text, const Origins *origins, const Origin *origin) {
  const Node *call = origin->call;
  const Source *source = call->span.source;
  const Op *op = node_called_op(call);
  if (source != NULL && source->gradient_of != NULL)
    text_add(text, "the gradient of `%s` in the backward pass", source->gradient_of);
  else if (op != NULL)
    text_add(text, "`%s`%s", op->name,
             origins_is_forward(origins, call) ? " in the forward pass" : "");
  else
    text_add(text, "an external function");
  if (source != NULL && span_is_layer(call->span)) {
    text_add(text, ", in %s", source->name);
    return;
  }
  if (source != NULL) text_add(text, ", at %s:%zu", source->name, span_line(call->span));
  if (origin->weight != NULL)
    text_add(text, ", %s the weight '%s'", origin->reads_weight ? "with" : "near", origin->weight);
}

static void add_origin(Text *text, const Origins *origins, const Origin *origin) {
  const char *what = origin->is_nan ? "a NaN" : "an infinity";
  if (origin->call == NULL) {
    text_add(text, "the server's step has left %s in the weight '%s'", what, origin->weight);
  } else if (origin->infinity != NULL && origin->infinity->kind != ORIGIN_GIVEN) {
    add_origin(text, origins, origin->infinity);
    text_add(text, ", and became a NaN in ");
    add_call(text, origins, origin);
  } else {
    text_add(text,
             origin->kind == ORIGIN_GIVEN ? "%s in a constant or an input reached "
                                          : "%s came from ",
             what);
    add_call(text, origins, origin);
    if (origin->infinity != NULL) text_add(text, ", which was given a constant's infinity");
  }
}

/* ---- Running again ---- */

typedef struct {
  const Training *training;
  TrainingFunction function; /* the round or the test */
  const char *metric;        /* that shows the fault */
  bool counts_faults;        /* the metric does so by being above 0, and not by being NaN */
  Clients clients;           /* a copy, with a cohort of its own */
  Value *members;
  size_t wanted, found[MOST_NAMED], found_count;
  Error error;
} Search;

static bool is_round(const Search *search) { return search->function == TRAINING_NEXT; }

static const Value *find_metric(const Search *search, const Value *result, const char *name) {
  const TrainingProgram *program = search->training->program;
  return is_round(search)
             ? metric_find(program->metrics, result->items[ROUND_METRICS]->items[0], name)
             : metric_find(program->test_metrics, result->items[0], name);
}

/* Takes the server's value. */
static Value *argument_for(Search *search, Value *server, size_t first, size_t count) {
  Error *error = &search->error;
  if (server == NULL) return NULL;
  return value_tuple(error, value_all_equal(&placement_server, server, error),
                     members_slice(search->members, first, count, error));
}

static bool shows_fault(Search *search, size_t first, size_t count) {
  const Training *training = search->training;
  Value *server = is_round(search) ? training->state : training_latest_model(training);
  Value *result =
      execution_call_here(training->execution, training->program->functions[search->function],
                          argument_for(search, value_retain(server), first, count), &search->error);
  if (result == NULL) return false;
  const Value *metric = find_metric(search, result, search->metric),
              *examples = find_metric(search, result, "examples");
  bool is_empty = examples != NULL && metric_number(examples) == 0;
  bool shows =
      metric != NULL && (search->counts_faults ? metric_number(metric) > 0
                                               : !isfinite(metric_number(metric)) && !is_empty);
  value_release(result);
  return shows;
}

/* By halves, so that a large cohort costs a few rounds and has all the threads. */
static void find_faulty(Search *search, size_t first, size_t count) {
  if (count == 0 || search->found_count == search->wanted || search->error.status != HANSA_OK)
    return;
  if ((count == 1 || count < search->members->count) && !shows_fault(search, first, count)) return;
  if (count == 1) {
    search->found[search->found_count++] = first;
    return;
  }
  find_faulty(search, first, count / 2);
  find_faulty(search, first + count / 2, count - count / 2);
}

/* The latest model, with each tensor under its name in the model's file. */
static Value *named_model(const Training *training, Origins *origins, Error *error) {
  const Type *type = training->program->model;
  Value *model = training_latest_model(training);
  const NamedTensor *tensors = tensors_of(model, type, &origins->arena, error);
  Value **leaves = arena_allocate(&origins->arena, type->leaf_count + 1, sizeof *leaves, error);
  if (tensors == NULL || leaves == NULL) return NULL;
  value_leaves(model, type, leaves);
  for (size_t i = 0; i < type->leaf_count; i++)
    leaves[i] = origins_name_weight(origins, leaves[i], tensors[i].name, error);
  return value_from_leaves(type, leaves, error);
}

static Value *named_state(const Training *training, Origins *origins, Error *error) {
  Value *state = value_container(VALUE_STRUCT, training->state->count, error);
  for (size_t i = 0; state != NULL && i < training->state->count; i++)
    state =
        value_fill(state, i,
                   i == training->program->model_field ? named_model(training, origins, error)
                                                       : value_retain(training->state->items[i]));
  return state;
}

/* Adds the opening and then the origin, if it finds one in the first faulty member. */
static void trace_first(Search *search, const char *opening, Text *text) {
  const Training *training = search->training;
  Error *error = &search->error;
  /* The compiled programs give their working memory back, so that the two are not held at once. */
  engine_forget(training->execution->engine, NULL);
  Origins origins = {0};
  Builder builder = {&origins.arena, engine_types(training->execution->engine), .error = error};
  const Node *lambda =
      compile_expand(&builder, training_lambda(training->program, search->function));
  Value *server = lambda != NULL
                      ? (is_round(search) ? named_state : named_model)(training, &origins, error)
                      : NULL;
  Value *argument = argument_for(search, server, search->found[0], 1);
  Value *result = argument != NULL ? origins_call(&origins, lambda, argument, error) : NULL;
  const Origin *origin =
      result != NULL ? origins_find(find_metric(search, result, search->metric)) : NULL;
  if (origin != NULL) {
    text_add(text, "%s", opening);
    add_origin(text, &origins, origin);
  }
  value_release(result);
  value_release(argument);
  origins_destroy(&origins);
}

/* Of `total` clients, which is 0 if their number is not known. */
static void add_clients(Search *search, size_t total, Text *text) {
  const Clients *clients = &search->clients;
  for (size_t i = 0; i < search->found_count; i++)
    text_add(text, "%s'%.100s'",
             i > 0       ? ", "
             : total > 1 ? "clients "
                         : "client ",
             clients->dataset->client_ids[clients->cohort.items[search->found[i]]]);
  if (total > search->found_count) text_add(text, " and %zu more", total - search->found_count);
}

static void diagnose(Search search, size_t total, Text *text) {
  const Training *training = search.training;
  if (is_round(&search) && training_has_cache(training->program)) return;
  /* Nothing is printed, timed or measured twice. */
  Activity outer = *activity();
  *activity() = (Activity){.cancelled = outer.cancelled};
  Clients *clients = &search.clients;
  *clients = training->clients;
  memset(&clients->cohort, 0, sizeof clients->cohort);
  search.wanted = total == 0 ? 1 : total < MOST_NAMED ? total : MOST_NAMED;
  search.members = is_round(&search)
                       ? clients_of_round(clients, training->round, training->clients.cohort.items,
                                          training->clients.cohort.count, &search.error)
                       : clients_of_test(clients, &search.error);
  if (search.members != NULL) find_faulty(&search, 0, search.members->count);
  if (search.found_count > 0 && is_round(&search)) add_clients(&search, total, text);
  if (search.found_count > 0 && search.error.status == HANSA_OK)
    trace_first(&search,
                !is_round(&search) ? ""
                : total > 1        ? "; in the first, "
                                   : ", where ",
                text);
  value_release(search.members);
  memory_free(clients->cohort.items);
  *activity() = outer;
}

static bool is_impure_external(const Node *node) {
  return node->kind == NODE_EXTERNAL && !node->external->pure;
}

bool diagnosis_is_harmless(const Training *training) {
  return node_search(training_lambda(training->program, TRAINING_NEXT), is_impure_external) == NULL;
}

void diagnose_left_out(const Training *training, size_t count, Text *text) {
  diagnose((Search){training, TRAINING_NEXT, "left_out", .counts_faults = true}, count, text);
}

void diagnose_training_loss(const Training *training, Text *text) {
  diagnose((Search){training, TRAINING_NEXT, .metric = "train_loss"}, 0, text);
}

void diagnose_test_loss(const Training *training, Text *text) {
  size_t before = text->count;
  diagnose_weights(training, text);
  /* Where rows are compared, a block of them may have no loss. */
  if (text->count == before && !training->clients.dataset->batch.compares_rows)
    diagnose((Search){training, TRAINING_TEST, .metric = "loss"}, 0, text);
}

static const Origin *first_origin(const Value *value) {
  if (value->kind == VALUE_TENSOR) return origins_find(value);
  const Origin *origin = NULL;
  for (size_t i = 0; origin == NULL && i < value->count; i++)
    origin = first_origin(value->items[i]);
  return origin;
}

void diagnose_weights(const Training *training, Text *text) {
  Origins origins = {0};
  Value *model = named_model(training, &origins, &(Error){0});
  const Origin *origin = model != NULL ? first_origin(model) : NULL;
  if (origin != NULL) add_origin(text, &origins, origin);
  value_release(model);
  origins_destroy(&origins);
}
