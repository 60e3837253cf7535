/* The names that every program starts with, other than the prelude's. */
#include <math.h>
#include <string.h>

#include "lang/builtins.h"
#include "ops/core.h"
#include "ops/table.h"
#include "ops/tensor.h"

/* ---- Gradients ---- */

/* A call whose first argument is about to be replaced. */
typedef struct {
  const Function *function;
  Arguments arguments;
} Partial;

static const Term *run_partial(Workspace *workspace, const Function *function, Arguments first) {
  const Partial *partial = function->state;
  Arguments all = partial->arguments;
  const Term **items = terms_allocate(workspace, all.count);
  if (items == NULL) return NULL;
  for (size_t i = 0; i < all.count; i++) items[i] = i == 0 ? first.items[0] : all.items[i];
  return function_run(workspace, partial->function, (Arguments){items, all.names, all.count});
}

static const Term *run_both(Workspace *workspace, const Function *function, Arguments arguments) {
  if (arguments.count == 0 || arguments.items[0] == NULL) {
    builder_fail(workspace->builder, "argument", "a gradient needs the value at which to take it");
    return builder_hint(workspace->builder, "write grad(f)(x)");
  }
  Partial partial = {function->state, arguments};
  const Term *of_first =
      term_function(workspace, (Function){.run = run_partial, .variadic = true, .state = &partial});
  return op_on(workspace, &op_grad, of_first, arguments.items[0]);
}

static const Term *run_gradient(Workspace *workspace, const Function *function,
                                Arguments arguments) {
  return term_member(workspace, run_both(workspace, function, arguments), "gradient");
}

/* A function with the parameters of the one given. */
static const Term *differentiate(Workspace *workspace, const Function *builtin,
                                 Arguments arguments) {
  const Function *of = term_callable(workspace, arguments.items[0]);
  if (of == NULL) return NULL;
  bool both = strcmp(builtin->name, "value_and_grad") == 0;
  return term_function(workspace,
                       (Function){of->name, of->signature, of->parameter_count,
                                  both ? run_both : run_gradient, of->variadic, .state = of});
}

/* ---- Tensors ---- */

/* A placed tensor has the shape of its members. */
static const Shape *shape_of(Workspace *workspace, const Function *function, const Term *term) {
  const Node *node = term_to_node(workspace, term);
  if (node == NULL) return NULL;
  const Type *type = node->type->kind == TYPE_FEDERATED ? node->type->member : node->type;
  if (type->kind == TYPE_TENSOR) return &type->shape;
  builder_fail(workspace->builder, "type", "%s needs a tensor, but found %s", function->name,
               describe(workspace, term));
  return builder_hint(workspace->builder, "leaves(x) lists the tensors of a struct");
}

static const Term *run_shape(Workspace *workspace, const Function *function, Arguments arguments) {
  const Shape *shape = shape_of(workspace, function, arguments.items[0]);
  if (shape == NULL) return NULL;
  if (shape->rank == UNKNOWN) {
    builder_fail(workspace->builder, "run-time",
                 "the rank of this tensor is not known when compiling");
    return builder_hint(workspace->builder, "give it one with reshape");
  }
  const Term *sizes[MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++)
    sizes[axis] = term_integer(workspace, shape->dims[axis]);
  return term_list(workspace, sizes, (size_t)shape->rank);
}

static const Term *run_dtype(Workspace *workspace, const Function *function, Arguments arguments) {
  const Shape *shape = shape_of(workspace, function, arguments.items[0]);
  return shape != NULL ? term_dtype(workspace, shape->dtype) : NULL;
}

static const Term *run_tensor(Workspace *workspace, const Function *function, Arguments arguments) {
  (void)function;
  const Term *dtype = arguments.items[1];
  if (dtype != NULL && !term_expect(workspace, dtype, TERM_DTYPE, "dtype")) return NULL;
  return term_node(workspace, constant_tensor(workspace, arguments.items[0],
                                              dtype != NULL ? dtype->dtype : DTYPE_INVALID));
}

static const Term *run_parameters(Workspace *workspace, const Function *function,
                                  Arguments arguments) {
  (void)function;
  if (!term_expect(workspace, arguments.items[0], TERM_TEXT, "the path")) return NULL;
  if (workspace->read_parameters == NULL)
    return builder_fail(workspace->builder, "import", "this program cannot read parameters");
  const char *path =
      path_from_source(workspace, workspace->builder->span.source, arguments.items[0]->text);
  return workspace_failed(workspace) ? NULL
                                     : workspace->read_parameters(workspace->reader_state, path);
}

static const Term *run_placement(Workspace *workspace, const Function *function,
                                 Arguments arguments) {
  (void)function;
  const Term *name = arguments.items[0];
  return term_expect(workspace, name, TERM_TEXT, "the name")
             ? term_placement(workspace, name->text, name->count)
             : NULL;
}

/* ---- Checks ---- */

static const Term *run_has_field(Workspace *workspace, const Function *function,
                                 Arguments arguments) {
  (void)function;
  if (!term_expect(workspace, arguments.items[1], TERM_TEXT, "the name")) return NULL;
  return term_bool(workspace, term_has_field(arguments.items[0], arguments.items[1]->text));
}

static const Term *run_is_constant(Workspace *workspace, const Function *function,
                                   Arguments arguments) {
  (void)function;
  return term_bool(workspace, arguments.items[0]->constant);
}

static const Term *run_fail(Workspace *workspace, const Function *function, Arguments arguments) {
  (void)function;
  Text message = {0}, hint = {0};
  for (size_t i = 0; i < arguments.count; i++) {
    const char *name = name_at(arguments.names, i);
    Text *text = name != NULL && strcmp(name, "hint") == 0 ? &hint : &message;
    const Term *part = arguments.items[i];
    if (text->count > sizeof workspace->builder->error->message) continue;
    if (part->kind == TERM_TEXT)
      text_add_bytes(text, part->text, part->count);
    else
      term_print(part, text);
  }
  const char *cause = keep_text(workspace, &message), *cure = keep_text(workspace, &hint);
  builder_fail(workspace->builder, "refused", "%s", cause);
  return builder_hint(workspace->builder, "%s", cure);
}

/* ---- Printing ---- */

/* The function's state is the label. */
static const Term *print_member(Workspace *workspace, const Function *function,
                                Arguments arguments) {
  return op_on(workspace, &op_print, arguments.items[0], (const Term *)function->state);
}

static const Term *run_print(Workspace *workspace, const Function *function, Arguments arguments) {
  (void)function;
  const Term *x = arguments.items[0],
             *label = arguments.items[1] != NULL ? arguments.items[1] : term_text(workspace, "", 0);
  Function on_member = {.run = print_member, .variadic = true, .state = label};
  if (x->placed)
    op_on(workspace, &op_federated_map, term_function(workspace, on_member), x);
  else
    op_on(workspace, &op_print, x, label);
  Term *given = builder_allocate(workspace->builder, 1, sizeof *given);
  if (given == NULL) return NULL;
  *given = *x;
  given->printed = true;
  return given;
}

static const Function functions[] = {
    BUILTIN("grad", differentiate, {.name = "function"}),
    BUILTIN("value_and_grad", differentiate, {.name = "function"}),
    BUILTIN("shape", run_shape, {.name = "x"}),
    BUILTIN("dtype", run_dtype, {.name = "x"}),
    BUILTIN("tensor", run_tensor, {.name = "value"}, {.name = "dtype", .optional = true}),
    BUILTIN("parameters", run_parameters, {.name = "path"}),
    BUILTIN("placement", run_placement, {.name = "name"}),
    BUILTIN("is_constant", run_is_constant, {.name = "x"}),
    BUILTIN("has_field", run_has_field, {.name = "x"}, {.name = "name"}),
    BUILTIN("print", run_print, {.name = "x"}, {.name = "label", .optional = true}),
    {.name = "fail", .run = run_fail, .variadic = true},
    {0}};

static const Function *const function_tables[] = {functions, list_functions, process_functions};

static const struct {
  const char *name;
  Term term;
} constants[] = {{"CLIENTS", {TERM_PLACEMENT, .placement = &placement_clients}},
                 {"SERVER", {TERM_PLACEMENT, .placement = &placement_server}},
                 {"infinity", {TERM_FLOAT, .real = INFINITY}},
                 {"nan", {TERM_FLOAT, .real = NAN}},
                 {"pi", {TERM_FLOAT, .real = M_PI}}};

const Term *builtin_find(Workspace *workspace, const char *name) {
  for (size_t i = 0; i < COUNT_OF(function_tables); i++)
    for (const Function *function = function_tables[i]; function->name != NULL; function++)
      if (strcmp(function->name, name) == 0) return term_function(workspace, *function);
  for (size_t i = 0; i < COUNT_OF(constants); i++)
    if (strcmp(constants[i].name, name) == 0) return term_create(workspace, constants[i].term);
  DType dtype = dtype_from_name(name, strlen(name));
  if (dtype != DTYPE_INVALID) return term_dtype(workspace, dtype);
  const Op *op = op_find(name);
  return op != NULL && !op->internal ? op_function(workspace, op) : NULL;
}

void builtin_offer_all(Suggestion *suggestion) {
  for (size_t i = 0; i < COUNT_OF(function_tables); i++)
    for (const Function *function = function_tables[i]; function->name != NULL; function++)
      suggestion_offer(suggestion, function->name);
  for (size_t i = 0; i < COUNT_OF(constants); i++) suggestion_offer(suggestion, constants[i].name);
  for (DType dtype = DTYPE_INVALID; dtype < DTYPE_LIMIT; dtype++)
    if (dtype_in(dtype, DTYPES_ALL)) suggestion_offer(suggestion, dtype_name(dtype));
  for (size_t i = 0, count = op_count(); i < count; i++)
    if (!op_at(i)->internal) suggestion_offer(suggestion, op_at(i)->name);
}
