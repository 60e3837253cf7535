#include "lang/script.h"

#include <criterion/criterion.h>
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "lang/workspace.h"
#include "runtime/program.h"
#include "values/sequence.h"

enum { CLIENT_COUNT = 3, MAX_OVERRIDES = 16 };

Workspace *fixture_open(Fixture *fixture, const Override *overrides, size_t count) {
  *fixture = (Fixture){0};
  fixture->builder = (Builder){
      .arena = &fixture->arena, .types = types_create(&fixture->error), .error = &fixture->error};
  fixture->workspace = workspace_create(&fixture->builder, overrides, count);
  cr_assert_not_null(fixture->workspace, "%s", fixture_error(fixture));
  return fixture->workspace;
}

void fixture_close(Fixture *fixture) {
  cr_assert_null(fixture->builder.scope);
  arena_destroy(&fixture->arena);
  types_destroy(fixture->builder.types);
}

const char *fixture_error(Fixture *fixture) {
  if (fixture->error.status == HANSA_OK) return "";
  error_render(&fixture->error, fixture->rendered, sizeof fixture->rendered);
  return fixture->rendered;
}

bool fixture_compile(Fixture *fixture, const char *name, const char *text, size_t length) {
  const Term *module = module_from_text(fixture->workspace, name, text, length);
  const char *entry;
  for (size_t i = 0; (entry = module_entry_name(module, i)) != NULL; i++)
    module_compile(fixture->workspace, module, entry);
  return workspace_check_overrides(fixture->workspace);
}

/* A list stands for a sequence, and for the members of a value at the clients. */
static Value *make_value(Fixture *fixture, const Term *term, const Type *type) {
  Error *error = &fixture->error;
  if (type->kind == TYPE_TENSOR) {
    const Node *node = constant_tensor(fixture->workspace, term, type->shape.dtype);
    cr_assert_not_null(node, "%s", fixture_error(fixture));
    return value_retain(node->literal.value);
  }
  if (type->all_equal)
    return value_all_equal(type->placement, make_value(fixture, term, type->member), error);
  cr_assert(term_has_items(term) && (type->kind != TYPE_STRUCT || type->count == term->count));
  Value *value = type->kind == TYPE_FEDERATED
                     ? value_federated(type->placement, term->count, error)
                     : value_container(type->kind == TYPE_STRUCT ? VALUE_STRUCT : VALUE_SEQUENCE,
                                       term->count, error);
  for (size_t i = 0; i < term->count; i++)
    value->items[i] = make_value(fixture, term->items[i],
                                 type->kind == TYPE_STRUCT ? type->fields[i].type : type->item);
  return value;
}

static void print_element(const Value *tensor, size_t index, Text *text) {
  if (tensor->dtype == DTYPE_STRING) {
    String string = ((const String *)tensor->data)[index];
    text_add(text, "\"%.*s\"", (int)string.length, string.bytes);
  } else if (tensor->dtype == DTYPE_BOOL) {
    text_add(text, value_integer(tensor, index) != 0 ? "true" : "false");
  } else if (dtype_in(tensor->dtype, DTYPES_INTEGER)) {
    text_add(text, "%" PRId64, value_integer(tensor, index));
  } else {
    double real = tensor->dtype == DTYPE_FLOAT32 ? ((const float *)tensor->data)[index]
                                                 : ((const double *)tensor->data)[index];
    text_add(text, isnan(real) ? "nan" : "%#.8g", real);
  }
}

static void print_tensor(const Value *tensor, int axis, size_t *next, Text *text) {
  if (axis == tensor->rank) {
    print_element(tensor, (*next)++, text);
    return;
  }
  text_add(text, "[");
  for (int64_t i = 0; i < tensor->dims[axis]; i++) {
    if (i > 0) text_add(text, ", ");
    print_tensor(tensor, axis + 1, next, text);
  }
  text_add(text, "]");
}

static void print_value(Value *value, const Type *type, Text *text) {
  Error error = {0};
  if (type->kind == TYPE_TENSOR) {
    print_tensor(value, 0, &(size_t){0}, text);
    return;
  }
  bool is_struct = type->kind == TYPE_STRUCT;
  Value *listed = type->kind == TYPE_SEQUENCE ? sequence_listed(value, type->member, &error)
                                              : value_retain(value);
  cr_assert_not_null(listed, "%s", error.message);
  if (!type->all_equal) text_add(text, is_struct ? "(" : "[");
  for (size_t i = 0; i < listed->count; i++) {
    if (i > 0) text_add(text, ", ");
    if (is_struct && type->fields[i].name != NULL) text_add(text, "%s = ", type->fields[i].name);
    Value *item = type->kind == TYPE_FEDERATED ? value_member(listed, i, &error)
                                               : value_retain(listed->items[i]);
    cr_assert_not_null(item, "%s", error.message);
    print_value(item, is_struct ? type->fields[i].type : type->item, text);
    value_release(item);
  }
  if (!type->all_equal) text_add(text, is_struct ? ")" : "]");
  value_release(listed);
}

static bool starts_float(const char *text) {
  text += *text == '-';
  return isdigit(*text) && text[strspn(text, "0123456789")] == '.';
}

static bool texts_agree(const char *found, const char *expected) {
  while (*found != '\0' && *expected != '\0') {
    if (starts_float(found) && starts_float(expected)) {
      double a = strtod(found, (char **)&found), b = strtod(expected, (char **)&expected);
      if (fabs(a - b) > 2e-6 + 2e-5 * fabs(b)) return false;
    } else if (*found++ != *expected++) {
      return false;
    }
  }
  return *found == *expected;
}

typedef struct {
  const char *name, *text; /* the script's */
  size_t line;
  const char *expression, *expected;
  Override overrides[MAX_OVERRIDES];
  size_t override_count;
} Expectation;

/* The lambda to run, with its argument if it takes one. */
static const Node *compile(Fixture *fixture, const Expectation *expectation, Value **argument) {
  Workspace *workspace = fixture->workspace;
  const char *expression = expectation->expression;
  size_t name_length = strcspn(expression, "(");
  Text text = {0};
  text_add(&text, "%s\npub fn expectation() { %s }\n", expectation->text, expression);
  const char *source = keep_text(workspace, &text),
             *name = copy_text(workspace, expression, name_length);
  const Term *module = module_from_text(workspace, expectation->name, source, strlen(source));
  if (!workspace_check_overrides(workspace)) return NULL;
  const Declaration *entry = module_member(module->module, name);
  if (entry == NULL || !entry->is_public || !term_is_typed_function(entry->term) ||
      entry->definition->parameter_count == 0)
    return module_compile(workspace, module, "expectation");
  const Node *lambda = module_compile(workspace, module, name);
  text_add(&text, "pub let given = %s", expression + name_length);
  source = keep_text(workspace, &text);
  const Term *given =
      term_field(workspace, module_from_text(workspace, "given", source, strlen(source)), "given");
  if (given == NULL) return NULL;
  *argument = make_value(fixture, given, lambda->type->parameter);
  return lambda;
}

static void run(Fixture *fixture, const Node *lambda, Value *argument, bool reference,
                Text *found) {
  Error *error = &fixture->error;
  Program *program = program_create(fixture->builder.types, lambda,
                                    &(ProgramOptions){.reference = reference}, error);
  Value *result = program != NULL
                      ? program_call(program, argument,
                                     (ProgramCall){.default_client_count = CLIENT_COUNT}, error)
                      : NULL;
  if (result != NULL) {
    cr_assert(value_check(result, lambda->type->result, error), "%s", error->message);
    print_value(result, lambda->type->result, found);
  }
  value_release(result);
  program_destroy(program);
}

static bool error_agrees(const char *found, const char *expected) {
  size_t length = strcspn(expected, ":");
  const char *part = expected + length + strspn(expected + length, ": ");
  return strncmp(expected, "error", strlen("error")) == 0 &&
         memmem(found, strlen(found), expected, length) != NULL && strstr(found, part) != NULL;
}

static void check(const Expectation *expectation) {
  Fixture fixture;
  fixture_open(&fixture, expectation->overrides, expectation->override_count);
  Value *argument = NULL;
  const Node *lambda = compile(&fixture, expectation, &argument);
  for (int reference = 0; reference < 2; reference++) {
    Text found = {0};
    if (lambda != NULL) run(&fixture, lambda, argument, reference, &found);
    bool ok = found.items != NULL ? texts_agree(found.items, expectation->expected)
                                  : error_agrees(fixture_error(&fixture), expectation->expected);
    cr_expect(ok, "%s:%zu: %s on the %s path\nexpected: %s\n   found: %s", expectation->name,
              expectation->line, expectation->expression, reference ? "reference" : "fast",
              expectation->expected, found.items != NULL ? found.items : fixture_error(&fixture));
    memory_free(found.items);
    if (lambda == NULL || !ok) break;
    fixture.error = (Error){0};
  }
  value_release(argument);
  fixture_close(&fixture);
}

static void read_settings(Expectation *expectation, char *words) {
  for (char *word; (word = strsep(&words, " ")) != NULL;) {
    cr_assert(expectation->override_count < MAX_OVERRIDES && strchr(word, '=') != NULL);
    const char *name = strsep(&word, "=");
    expectation->overrides[expectation->override_count++] = (Override){name, word, false};
  }
}

size_t script_check(const char *name, const char *text) {
  Error error = {0};
  char *copy = memory_copy_text(text, strlen(text), &error), *rest = copy;
  Expectation expectation = {.name = name, .text = text};
  size_t count = 0;
  for (char *line; (line = strsep(&rest, "\n")) != NULL;) {
    expectation.line++;
    char *arrow = strstr(line, " => ");
    if (strncmp(line, "# set ", strlen("# set ")) == 0)
      read_settings(&expectation, line + strlen("# set "));
    if (line[0] != '#' || arrow == NULL) continue;
    *arrow = '\0';
    expectation.expression = line + strlen("# ");
    expectation.expected = arrow + strlen(" => ");
    check(&expectation);
    expectation.override_count = 0;
    count++;
  }
  memory_free(copy);
  return count;
}

char *script_read(const char *path) {
  Error error = {0};
  char *whole = file_join(HANSA_SOURCE_ROOT, path, &error);
  char *text = file_read(whole, MAX_SOURCE_BYTES, &(size_t){0}, &error);
  cr_assert_not_null(text, "%s", error.message);
  memory_free(whole);
  return text;
}

size_t script_check_file(const char *path) {
  char *text = script_read(path), *name = file_join(HANSA_SOURCE_ROOT, path, &(Error){0});
  size_t count = script_check(name, text);
  memory_free(name);
  memory_free(text);
  return count;
}
