/* The Hansa language. Programs are evaluated at compile time, and what they do to run-time values
 * becomes IR in the builder's open scope.
 *
 * Failure is the builder's, and is sticky: after it every function here gives NULL or false, and
 * accepts NULL for a workspace or a term. Everything lives as long as the builder's arena. */
#ifndef HANSA_LANG_LANG_H
#define HANSA_LANG_LANG_H

#include "base/digest.h"
#include "base/text.h"
#include "ir/builder.h"

enum {
  MAX_SOURCE_BYTES = 4 * 1024 * 1024,
  MAX_SYNTAX_DEPTH = 128,     /* brackets, blocks and prefix operators inside one another */
  MAX_IMPORT_DEPTH = 32,      /* modules that are loading at once */
  MAX_CALL_DEPTH = 256,       /* calls in progress */
  MAX_EVALUATION_DEPTH = 1536 /* expressions in progress, over all of those calls */
};

typedef struct Workspace Workspace;

typedef enum {
  TERM_INTEGER,
  TERM_FLOAT,
  TERM_BOOL,
  TERM_TEXT,
  TERM_DTYPE,
  TERM_PLACEMENT,
  TERM_STRUCT,
  TERM_LIST,
  TERM_NODE,     /* a run-time value: an atom of the scope that made it */
  TERM_FUNCTION, /* a closure, an operation, a built-in or a host callback */
  TERM_MODULE
} TermKind;

/* An immutable compile-time value. */
typedef struct Term {
  TermKind kind;
  bool placed;        /* a placed value occurs in it */
  bool constant;      /* no node, function or module occurs in it */
  bool printed;       /* `print` gave it, so it may be left unused */
  size_t depth, size; /* bounded like a type's */
  size_t given_size;  /* the part of its size that term_texts made, which has a limit of its own */
  size_t count;       /* items of a struct or a list, or bytes of text */
  union {
    int64_t integer;
    double real;
    bool truth;
    const char *text; /* NUL-terminated */
    DType dtype;
    const Placement *placement;
    struct {
      const struct Term *const *items;
      const char *const *names; /* may be NULL, as may each name */
    };
    const Node *node;
    const struct Function *function;
    struct Module *module;
  };
} Term;

/* ---- Workspaces and modules ---- */

/* Replaces the default of every `setting` of that name; "module.name" means one module's. A hyphen
 * stands for an underscore, and the last override of a setting wins. */
typedef struct {
  const char *name, *value;
  bool optional; /* it is no error if no module declares it */
} Override;

/* Copies the overrides and loads the prelude. The builder is borrowed, and must not move. The arena
 * destroys the workspace. Not thread-safe. */
Workspace *workspace_create(Builder *builder, const Override *overrides, size_t count);
/* Until this is called again, a setting of a module that loads starts from the value that this
 * module's setting of the same name has. NULL shares none. */
void workspace_share_settings(Workspace *workspace, const Term *module);
/* Call it once every module is loaded. Refuses an override that no setting took. */
bool workspace_check_overrides(Workspace *workspace);
/* Whether a setting has taken any override so far. */
bool workspace_uses_overrides(const Workspace *workspace);

/* Each gives a module term. A library module or a file is loaded once. Text imports files from the
 * folder in its name, or else from the current one. */
const Term *module_from_library(Workspace *workspace, const char *name);
/* The same for a name that a user gave, which may be unknown, or that of an internal module. */
const Term *module_for_users(Workspace *workspace, const char *name);
const Term *module_from_file(Workspace *workspace, const char *path);
const Term *module_from_text(Workspace *workspace, const char *name, const char *text,
                             size_t length);

/* Whether the term is a module that declares the name without `pub`. */
bool module_hides(const Term *module, const char *name);
/* Its text, or NULL if the term is no module. */
String module_source(const Term *module);
/* Gives the built-in `parameters` its reader of files, which is a layer above the language. It
 * gives a struct of the file's tensors. */
typedef const Term *ParameterReader(void *state, const char *path);
void workspace_read_parameters_with(Workspace *workspace, ParameterReader *read, void *state);

typedef struct {
  const Source *items;
  size_t count;
} Sources;

/* From now on it opens no file, and a path can mean only the source of that name. They are
 * borrowed. */
void workspace_confine(Workspace *workspace, const Sources *sources);
/* The modules in use that are not the library's, latest first. NULL past the last. */
const Source *workspace_own_source(const Workspace *workspace, size_t index);
/* Covers the text of every module in use that is not the library's. */
Digest workspace_digest_files(const Workspace *workspace);

/* The modules that are built in, in order of name. */
typedef struct {
  const char *name; /* the file's, without ".hansa" */
  const char *path; /* as messages show it */
  const char *text; /* NUL-terminated */
  size_t length;
} LibraryModule;

size_t library_count(void);
const LibraryModule *library_at(size_t index);
/* NULL if there is none. A hyphen stands for an underscore. */
const LibraryModule *library_find(const char *name);

/* The name of entry point `index`, in source order, or NULL past the last. An entry point is a
 * `pub fn` whose parameters all have types. */
const char *module_entry_name(const Term *module, size_t index);
/* The entry point as a closed lambda. Several parameters become a named struct. A NULL name asks
 * for the only entry point, or else for `main`. */
const Node *module_compile(Workspace *workspace, const Term *module, const char *name);

/* Type-checks each function of the module that nothing has called so far, if its parameters all
 * have types. So compile the entry points first. */
bool module_check_functions(Workspace *workspace, const Term *module);

static inline bool term_is_number(const Term *term) {
  return term->kind == TERM_INTEGER || term->kind == TERM_FLOAT;
}
static inline double term_real(const Term *number) {
  return number->kind == TERM_INTEGER ? (double)number->integer : number->real;
}

/* ---- Making terms. Texts and arrays are copied. ---- */

const Term *term_integer(Workspace *workspace, int64_t value);
const Term *term_float(Workspace *workspace, double value);
const Term *term_bool(Workspace *workspace, bool value);
const Term *term_text(Workspace *workspace, const char *text, size_t length);
const Term *term_dtype(Workspace *workspace, DType dtype);
/* Refuses a name that breaks the rule for placements. */
const Term *term_placement(Workspace *workspace, const char *name, size_t length);
const Term *term_list(Workspace *workspace, const Term *const *items, size_t count);
/* A list of texts from the data, such as the names of a million classes. It is not the program's
 * doing, so it counts neither as steps nor toward the usual limit on a value's parts. */
const Term *term_texts(Workspace *workspace, const char *const *texts, size_t count);
/* `names` may be NULL, as may each name. */
const Term *term_struct(Workspace *workspace, const Term *const *items, const char *const *names,
                        size_t count);
/* An atom. A lambda can be called like any other function. */
const Term *term_node(Workspace *workspace, const Node *node);

/* What the name means in any program: a member of the prelude, a built-in or an operation. */
const Term *term_named(Workspace *workspace, const char *name);

/* A function written in C, which is given one term for each parameter, or NULL for one left out. */
typedef struct {
  const char *name;
  const char *const *parameters;
  size_t parameter_count;
  const Term *(*emit)(void *state, Workspace *workspace, const Term *const *arguments);
  void *state;
  size_t optional_count; /* of the last parameters */
} HostFunction;

const Term *term_host(Workspace *workspace, const HostFunction *function);

/* ---- Using terms. What computes at run time needs a scope to be open. ---- */

/* A `pub` member or a setting of a module, or a field of a struct, whether placed or not. */
const Term *term_field(Workspace *workspace, const Term *term, const char *name);
/* term[index] */
const Term *term_at(Workspace *workspace, const Term *term, const Term *index);
bool term_has_field(const Term *term, const char *name);
/* The name of a function's parameter. NULL past the last, and for any other term. */
const char *term_parameter_name(const Term *function, size_t index);
/* As a message shows it, so a long one is cut short. */
void term_print(const Term *term, Text *text);
/* `names` may be NULL; an argument whose name is NULL goes by position. */
const Term *term_call(Workspace *workspace, const Term *function, const Term *const *arguments,
                      const char *const *names, size_t count);
/* The term as a run-time value. */
const Node *term_to_node(Workspace *workspace, const Term *term);
/* A closed lambda that calls the function with one argument for each parameter, by position. No
 * parameter gives a lambda with none; several become a struct with these names. Asking again for
 * the same function and types gives the same lambda. */
const Node *term_trace(Workspace *workspace, const Term *function, const Field *parameters,
                       size_t count);

#endif
