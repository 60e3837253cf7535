/* `hansa run` calls one function of a program on a JSON argument. */
#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "commands/command.h"
#include "commands/program_options.h"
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
  ExecutionOptions execution;
} CallRequest;

static const Option call_options_list[] = {
    {TEXT("arg", "JSON", NULL), FIELD(CallRequest, argument),
     HELP("Program",
          "the argument, or @FILE to read it from; several parameters are one array or object")},
    {INTEGER("num-clients", NULL, 0, 1e9), FIELD(CallRequest, client_count),
     GIVEN(CallRequest, has_client_count),
     HELP("Program", "the number of clients, if the argument does not give it")},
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

/* The argument's own count wins, and where nothing gives one there are no clients. */
static bool count_clients(Job *job, const CallRequest *request, const Node *lambda,
                          const Value *argument, size_t *count, Error *error) {
  bool given = request->has_client_count;
  size_t asked = request->client_count;
  *count = SIZE_MAX;
  if (!check_argument(argument, lambda->type, count, error)) return false;
  if (*count == SIZE_MAX) {
    *count = asked;
    if (!given && node_search(lambda, is_at_clients) != NULL)
      job_say(job, HANSA_EVENT_WARNING, "this runs with no clients; set --num-clients for some");
  } else if (given && *count != asked) {
    job_say(job, HANSA_EVENT_WARNING, "--num-clients is ignored: the argument has %zu", *count);
  }
  return true;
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
                    size_t client_count, Error *error) {
  Execution execution;
  Value *result = NULL;
  if (execution_open(&execution, job, options, error) &&
      execution_connect(&execution, job, CLIENTS_IN_ARGUMENT, error)) {
    execution.context.client_count = client_count;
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
  size_t client_count = 0;
  bool ok = computation != NULL &&
            read_argument(request.argument, lambda->type->parameter, &argument, error) &&
            count_clients(job, &request, lambda, argument, &client_count, error) &&
            execute(job, &request.execution, computation, argument, client_count, error);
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
