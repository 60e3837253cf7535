/* What the parts of the elaborator share. */
#ifndef HANSA_LANG_WORKSPACE_H
#define HANSA_LANG_WORKSPACE_H

#include "base/suggest.h"
#include "base/text.h"
#include "lang/syntax.h"

/* A stretch of evaluation during which the builder's scope stays open. A top-level value that is
 * computed at run time is computed again in each region that cannot see an earlier result. */
typedef struct Region {
  struct Region *outer;
  const struct Region *root; /* a closed lambda starts a new one */
  bool open;
} Region;

typedef struct {
  Override override;
  bool used;
} OverrideUse;

struct Workspace {
  Builder *builder;
  OverrideUse *overrides;
  size_t override_count;
  Module *modules, *prelude;
  const Module *shares_settings; /* or NULL */
  Map modules_by_key, traces;
  Region *region;
  size_t region_uses; /* how often a value that belongs to a region has been read */
  size_t import_depth, call_depth, evaluation_depth;
  ParameterReader *read_parameters; /* or NULL */
  void *reader_state;
  const Sources *only_files; /* NULL unless it is confined */
  Span noted;                /* the last call in an error's chain */
};

/* The variables of one call. */
typedef struct Frame {
  const struct Frame *outer;
  const Term *slots[];
} Frame;

typedef struct {
  const Term *const *items;
  const char *const *names; /* may be NULL, as may each name */
  size_t count;
} Arguments;

typedef struct Function Function;

struct Function {
  const char *name; /* or NULL */
  const Parameter *signature;
  size_t parameter_count;
  /* Is given one term for each parameter, NULL for one that was left out; or, if the function is
   * variadic, the arguments as they were written. */
  const Term *(*run)(Workspace *workspace, const Function *function, Arguments arguments);
  bool variadic;
  Definition *definition; /* of a closure, with its frame */
  const Frame *frame;
  const void *state;
};

static inline bool workspace_failed(const Workspace *workspace) {
  return workspace == NULL || builder_failed(workspace->builder);
}
static inline const char *name_at(const char *const *names, size_t index) {
  return names != NULL ? names[index] : NULL;
}
static inline bool term_has_items(const Term *term) {
  return term->kind == TERM_STRUCT || term->kind == TERM_LIST;
}
static inline bool term_is_node(const Term *term, TypeKind kind) {
  return term->kind == TERM_NODE && term->node->type->kind == kind;
}

static inline Arguments arguments_of(const Term *term) {
  return (Arguments){term->items, term->names, term->count};
}
static inline const char *function_name(const Function *function) {
  return function->name != NULL ? function->name : "fn";
}
static inline bool in_prelude(const Workspace *workspace, Span span) {
  return workspace->prelude != NULL && span.source == &workspace->prelude->source;
}

/* term.c */
char *copy_text(Workspace *workspace, const char *text, size_t length);
/* Room for `count` terms. */
const Term **terms_allocate(Workspace *workspace, size_t count);
/* A copy in the arena of a term that has no items. */
const Term *term_create(Workspace *workspace, Term term);
/* A struct or a list that borrows its arrays. */
const Term *term_collect(Workspace *workspace, TermKind kind, const Term *const *items,
                         const char *const *names, size_t count);
static inline const Term *term_nothing(Workspace *workspace) {
  return term_struct(workspace, NULL, NULL, 0);
}
const Term *term_function(Workspace *workspace, Function function);
/* A literal scalar integer as its compile-time value; any other term as it is. */
const Term *term_known(Workspace *workspace, const Term *term);
/* `what` names the term in the error. */
bool term_expect(Workspace *workspace, const Term *term, TermKind kind, const char *what);
bool term_to_integer(Workspace *workspace, const Term *term, const char *what, int64_t *integer);

/* describe.c. Texts are in the arena, and are empty after a failure. */
/* For messages: "the integer 3", "a value of type float32[2]". */
const char *describe(Workspace *workspace, const Term *term);
const char *keep_text(Workspace *workspace, Text *text);
void *fail_limit(Builder *builder, const char *what, size_t limit, const char *hint);

/* The names that could have been meant. Start from {.suggestion.typed = name}. */
typedef struct {
  Suggestion suggestion;
  Text list;
} Choices;

/* Ignores NULL. */
void choices_offer(Choices *choices, const char *name);
/* After builder_fail: suggests the nearest, or else lists "the <plural>". Frees them. Gives NULL.
 */
void *choices_hint(Builder *builder, Choices *choices, const char *plural);

/* convert.c */
/* The term as a value of exactly that type. */
const Node *term_conform(Workspace *workspace, const Term *term, const Type *type,
                         const char *what);
/* A constant from numbers, bools or text, or nested lists. DTYPE_INVALID lets them choose. */
const Node *constant_tensor(Workspace *workspace, const Term *term, DType dtype);
/* The dtype that such a term chooses. DTYPE_INVALID for any other, and for an empty list. */
DType constant_dtype(const Term *term);

/* access.c */
/* A struct or a list as it is, and a run-time struct, placed or not, as a struct of its fields.
 * Any other term is given back. */
const Term *term_open(Workspace *workspace, const Term *term);
/* How many items term_items would give, or UNKNOWN. */
int64_t term_length(const Term *term);
/* Like term_open, but also cuts a tensor along its first axis, and refuses other terms. */
const Term *term_items(Workspace *workspace, const Term *term, const char *what);
const Term *term_member(Workspace *workspace, const Term *term, const char *name);
const Term *term_index(Workspace *workspace, const Term *term, const Term *index);
/* Either bound may be NULL. */
const Term *term_slice(Workspace *workspace, const Term *term, const Term *start, const Term *stop);

/* evaluate.c */
/* Points the builder at the span, unless that lies in the prelude or there has been a failure. */
void point_at(Workspace *workspace, Span span);
const Term *evaluate(Workspace *workspace, const Expression *expression, Frame *frame);
/* Counts a level of evaluation, which the caller takes off again unless this fails. */
bool descend(Workspace *workspace);
/* The value under the binding's type, if it has one. */
const Term *conform_binding(Workspace *workspace, const Binding *binding, const Term *value);
bool bind_value(Workspace *workspace, const Binding *binding, const Term *value, Frame *frame);

/* collection.c */
const Term *evaluate_items(Workspace *workspace, TermKind kind, const Item *items, Frame *frame);

/* control.c */
const Term *evaluate_if(Workspace *workspace, const Expression *branch, Frame *frame);
const Term *evaluate_for(Workspace *workspace, const Expression *loop, Frame *frame);
const Term *evaluate_while(Workspace *workspace, const Expression *loop, Frame *frame);

/* call.c */
extern const char recursion_hint[];
Frame *frame_create(Workspace *workspace, const Definition *definition, const Frame *outer);
/* Evaluates the body, in a frame that holds the parameters. */
const Term *run_definition(Workspace *workspace, const Definition *definition, Frame *frame);
/* Refuses a term that cannot be called. */
const Function *term_callable(Workspace *workspace, const Term *term);
/* The arguments are as its `run` wants them. */
const Term *function_run(Workspace *workspace, const Function *function, Arguments arguments);
const Term *closure_create(Workspace *workspace, Definition *definition, const Frame *frame);
const Term *call(Workspace *workspace, const Term *callee, Arguments arguments);
#define call_on(workspace, callee, ...)                                                            \
  call(                                                                                            \
      workspace, callee,                                                                           \
      (Arguments){(const Term *[]){__VA_ARGS__}, NULL, COUNT_OF(((const Term *[]){__VA_ARGS__}))})
/* Calls it on the one argument of an IR function, or NULL, which it unpacks if it needs several. */
const Term *call_packed(Workspace *workspace, const Term *callee, const Node *argument);

/* trace.c */
/* False after a failure, when there is nothing to close. */
bool region_open(Workspace *workspace, bool is_root);
void region_close(Workspace *workspace);
/* call_packed as the body of a lambda whose scope has just been opened. */
const Node *emit_call(Workspace *workspace, const Term *function, const Node *argument);
/* Lambdas that may use values of the open scope. The second is for a closure whose parameters all
 * have types. */
const Node *trace_packed(Workspace *workspace, const Term *function, const Type *parameter);
const Node *trace_typed(Workspace *workspace, const Term *function);
bool term_is_typed_function(const Term *term);

/* operation.c */
const Term *op_function(Workspace *workspace, const Op *op);
/* One term for each of the operation's first `count` parameters; NULL leaves one out. */
const Term *op_apply_terms(Workspace *workspace, const Op *op, const Term *const *terms,
                           size_t count);
#define op_on(workspace, op, ...)                                                                  \
  op_apply_terms(workspace, op, (const Term *[]){__VA_ARGS__},                                     \
                 COUNT_OF(((const Term *[]){__VA_ARGS__})))

/* arithmetic.c */
/* The operation's result, if its operands are compile-time values that it can work on at once.
 * NULL, with no error, if they are not. */
const Term *fold_op(Workspace *workspace, const Op *op, const Term *const *operands, size_t count);
const Term *apply_binary(Workspace *workspace, TokenKind symbol, const Term *left,
                         const Term *right);

/* builtins.c */
/* A built-in function or constant, a dtype or an operation. NULL, with no error, if there is none.
 */
const Term *builtin_find(Workspace *workspace, const char *name);
void builtin_offer_all(Suggestion *suggestion);

/* module.c */
/* A path that the source gives, which starts from the source's own folder. The source may be NULL.
 */
const char *path_from_source(Workspace *workspace, const Source *source, const char *path);
Declaration *module_member(const Module *module, const char *name);
const Term *declaration_value(Workspace *workspace, Declaration *declaration);

/* setting.c */
/* The default, or what an override puts in its place. */
const Term *setting_value(Workspace *workspace, const Module *module, const Declaration *setting,
                          const Term *initial);

/* library.c */
/* What follows `name` in `typed`, where a hyphen matches an underscore. NULL if it is not there. */
const char *skip_name(const char *typed, const char *name);

#endif
