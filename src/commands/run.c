/* `hansa run` calls one function of a program on a JSON argument. */
#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "commands/command.h"
#include "commands/program_options.h"
#include "compiler/passes.h"
#include "formats/json_value.h"
#include "ir/walk.h"
#include "jobs/execution.h"
#include "types/notation.h"
#include "values/cardinality.h"

typedef struct {
  ProgramChoice program;
  const char *argument;
  size_t client_count;
  bool has_client_count;
  Names cardinalities;
  ExecutionOptions execution;
} CallRequest;

static const Option call_options_list[] = {
    {TEXT("arg", "JSON", NULL), FIELD(CallRequest, argument),
     HELP("Program",
          "the argument, or @FILE to read it from; several parameters are one array or object")},
    {INTEGER("num-clients", NULL, 0, 1e9), FIELD(CallRequest, client_count),
     GIVEN(CallRequest, has_client_count),
     HELP("Program", "the number of clients, which the argument must agree with if it shows one")},
    {TEXTS("cardinality", "PLACEMENT=N"), FIELD(CallRequest, cardinalities),
     HELP("Program",
          "the same for a custom placement, as in HOSPITALS=3 or HOSPITALS.DEVICES=[2,3,1]")},
    {FLAG("sizes"), FIELD(CallRequest, execution.measures_sizes),
     HELP("Program", "report the bits that reach and leave the clients")},
};
static const OptionGroup call_options = {call_options_list, COUNT_OF(call_options_list)};

static const RequestPart request_parts[] = {
    {&program_options, offsetof(CallRequest, program)},
    {&call_options, 0},
    {&process_options, offsetof(CallRequest, execution)},
    {&engine_options, offsetof(CallRequest, execution)},
    {&coordinator_options, offsetof(CallRequest, execution)},
    {0}};

static Value *parse_argument(const char *given, const Type *type, Error *error) {
  size_t length = strlen(given);
  char *contents = NULL;
  if (given[0] == '@' && (contents = file_read(given + 1, MAX_JSON_BYTES, &length, error)) == NULL)
    return NULL;
  Value *value = json_parse_value(contents != NULL ? contents : given, length, type, error);
  memory_free(contents);
  if (value == NULL) error_add_note(error, "in --arg, whose type is %s", type_label(type).text);
  return value;
}

static bool read_argument(const char *given, const Type *type, Value **argument, Error *error) {
  if (type == NULL && (given == NULL || strcmp(given, "null") == 0)) return true;
  if (type == NULL) {
    error_set(error, HANSA_DATA_ERROR, "the function takes no argument");
    return fail_hint(error, "leave out --arg");
  }
  if (given != NULL) return (*argument = parse_argument(given, type, error)) != NULL;
  error_set(error, HANSA_DATA_ERROR, "the function takes an argument of type %s",
            type_label(type).text);
  return fail_hint(error, "give it with --arg JSON, or --arg @FILE");
}

static bool is_at_clients(const Node *node) {
  return type_holds_placement(node->type, &placement_clients);
}

static bool uses_placement(const Node *lambda, const Placement *placement) {
  Body body = lambda_body(lambda);
  for (size_t i = 0; i < body.count; i++)
    if (type_holds_placement(body.locals[i].value->type, placement)) return true;
  return type_holds_placement(lambda->type, placement);
}

static bool read_cardinalities(Builder *builder, Names texts, const Node *lambda,
                               Cardinalities *given) {
  if (texts.count > 0 && (lambda = pass_call_dominant(builder, lambda)) == NULL) return false;
  for (size_t i = 0; i < texts.count; i++) {
    if (!cardinalities_parse(builder->types, texts.items[i], given, builder->error)) return false;
    const Placement *placement = given->items[i].placement;
    if (!uses_placement(lambda, placement))
      return fail(builder->error, HANSA_USAGE_ERROR,
                  "--cardinality names %s, where the function has no value", placement->name);
  }
  return true;
}

/* Where nothing gives a number, there are no clients. */
static bool count_clients(Job *job, const CallRequest *request, const Node *lambda,
                          const Value *argument, Context *context, Error *error) {
  Cardinalities found = {0};
  bool ok = check_argument(argument, lambda->type, &(size_t){0}, error) &&
            cardinalities_infer(argument, lambda->type->parameter, &found, error);
  const char *source =
      cardinalities_find(&found, &placement_clients) != NULL ? "the argument" : "--cardinality";
  ok = ok && cardinalities_merge(&found, context->cardinalities, error);
  const Cardinality *clients = cardinalities_find(&found, &placement_clients);
  context->client_count = clients != NULL ? clients->count : request->client_count;
  if (ok && clients == NULL && !request->has_client_count &&
      node_search(lambda, is_at_clients) != NULL)
    job_say(job, HANSA_EVENT_WARNING, "this runs with no clients; set --num-clients for some");
  cardinalities_destroy(&found);
  if (!ok || !request->has_client_count || context->client_count == request->client_count)
    return ok;
  error_set(error, HANSA_DATA_ERROR, "%s has %zu client%s, but --num-clients is %zu", source,
            context->client_count, context->client_count == 1 ? "" : "s", request->client_count);
  return fail_hint(error, "leave out --num-clients, or make the two agree");
}

static bool add_sizes(Job *job, Sizes *sizes, Text *json, Error *error) {
  text_add(json, ",\"sizes\":");
  sizes_print(sizes, json);
  job_say(job, HANSA_EVENT_NOTE,
          "%" PRIu64 " bits reached the clients, their own arguments included, and %" PRIu64
          " bits left them.",
          sizes_total_bits(sizes, true), sizes_total_bits(sizes, false));
  return !json->failed || fail(error, HANSA_NO_MEMORY, "out of memory while writing the sizes");
}

static bool emit_result(Job *job, Value *result, const Type *type, Sizes *sizes, Error *error) {
  static const char opening[] = "{\"result\":";
  Text text = {0};
  text_add(&text, "%s", opening);
  bool printed = json_print_value(result, type, &text, error);
  size_t length = text.count - strlen(opening);
  printed = printed && (sizes == NULL || add_sizes(job, sizes, &text, error));
  text_add(&text, "}");
  char *json = text_finish(&text, error), *bare = NULL;
  if (printed && json != NULL) bare = memory_copy_text(json + strlen(opening), length, error);
  bool ok = bare != NULL;
  if (ok) job_emit(job, &(HansaEvent){.kind = HANSA_EVENT_RESULT, .text = bare, .json = json});
  memory_free(bare);
  memory_free(json);
  return ok;
}

static bool execute(Job *job, const ExecutionOptions *options, Value *computation, Value *argument,
                    const Context *counts, Error *error) {
  Execution execution;
  Value *result = NULL;
  if (execution_open(&execution, job, options, error) &&
      execution_connect(&execution, job, CLIENTS_IN_ARGUMENT, error)) {
    execution.context.client_count = counts->client_count;
    execution.context.cardinalities = counts->cardinalities;
    if (execution.fleet != NULL &&
        node_search(computation_node(computation), node_has_custom_placement) != NULL)
      job_say(job, HANSA_EVENT_WARNING,
              "a program with a custom placement runs in this process alone");
    execution_warn_of_prints(&execution, job, computation_node(computation));
    activity()->printer = job_printer(job);
    result = context_invoke(&execution.context, computation, argument, error);
  }
  bool ok = result != NULL &&
            emit_result(job, result, computation_type(computation)->result, execution.sizes, error);
  value_release(result);
  return execution_close(&execution, ok, error);
}

static bool run_run(Job *job, const Flags *flags, Error *error) {
  CallRequest request = {0};
  flags_parse(flags, &request);
  if (!execution_check_flags(flags, false, error)) return false;

  ProgramFile file;
  const Node *lambda =
      program_file_open(&file, job->types, request.program.path, request.program.settings, error)
          ? program_file_entry(&file, request.program.function)
          : NULL;
  Value *computation = lambda != NULL ? compilation_computation(&file.compilation, lambda) : NULL,
        *argument = NULL;
  request.execution.sends_whole = lambda != NULL && node_search(lambda, node_is_external) != NULL;
  Cardinalities cardinalities = {0};
  Context counts = {.cardinalities = request.cardinalities.count > 0 ? &cardinalities : NULL};
  bool ok = computation != NULL &&
            read_argument(request.argument, lambda->type->parameter, &argument, error) &&
            read_cardinalities(&file.compilation.builder, request.cardinalities, lambda,
                               &cardinalities) &&
            count_clients(job, &request, lambda, argument, &counts, error) &&
            execute(job, &request.execution, computation, argument, &counts, error);
  cardinalities_destroy(&cardinalities);
  value_release(argument);
  value_release(computation);
  program_file_close(&file);
  return ok;
}

const Command run_command = {
    {"run", "Call a function of a program, and print its result",
     "hansa run examples/spread.hansa --arg '[[2, 4, 4], [4, 5], [5, 7, 9]]'",
     COMMON("arg", "num-clients", "set")},
    request_parts,
    run_run};
