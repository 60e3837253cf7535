/* Syntax trees. Whatever a program can repeat is a linked list, so that only real nesting makes a
 * tree deep. The parser builds them, and resolve_module then ties each name to its meaning. */
#ifndef HANSA_LANG_SYNTAX_H
#define HANSA_LANG_SYNTAX_H

#include "ir/op.h"
#include "lang/lang.h"
#include "lang/lexer.h"

typedef struct Expression Expression;

/* A name, or if it has none, a tuple of patterns. */
typedef struct Pattern {
  Span span;
  const char *name;
  size_t slot;
  struct Pattern *parts, *next;
  size_t part_count;
} Pattern;

/* A parameter, a `let`, or (with no pattern) a statement that is only an expression. */
typedef struct Binding {
  Pattern *pattern;
  const Type *type;  /* or NULL */
  Expression *value; /* a parameter's default, or NULL */
  bool recursive;    /* the value can see the name */
  struct Binding *next;
} Binding;

/* A function. Loop bodies and the values of declarations are functions too, so each slot of a
 * call's frame is set once and closures can share the frame. */
typedef struct Definition {
  const char *name; /* or NULL */
  Span span;
  Binding *parameters;
  const Parameter *signature;
  size_t parameter_count, slot_count;
  const Type *result; /* or NULL */
  Expression *body;
  bool is_loop;
  bool captures;           /* it reads a variable of a function around it */
  struct Definition *next; /* among the module's `functions` */
  /* Evaluation sets these, so that module_check_functions can find what nothing called. */
  bool has_run;
  const struct Frame *made_in;
} Definition;

/* An argument, a field or an item of a list. */
typedef struct Item {
  Span span;
  const char *name; /* or NULL */
  bool spread;
  Expression *value;
  struct Item *next;
} Item;

typedef enum { LINK_CALL, LINK_FIELD, LINK_INDEX, LINK_SLICE, LINK_BINARY } LinkKind;

/* One step that is applied to all that stands on its left. */
typedef struct Link {
  LinkKind kind;
  TokenKind symbol;
  Span span;
  const char *field;
  Item *arguments;
  Expression *operand, *stop; /* a slice may lack either */
  struct Link *next;
} Link;

typedef enum {
  DECLARATION_IMPORT,
  DECLARATION_FUNCTION,
  DECLARATION_LET,
  DECLARATION_SETTING
} DeclarationKind;

typedef struct Declaration {
  DeclarationKind kind;
  const char *name;
  Span span;
  bool is_public;
  const char *target; /* what is imported */
  bool target_is_path;
  Definition *definition;
  struct Declaration *next;
  /* Set while the module loads. */
  const Term *term;
  const struct Region *region; /* NULL if the term holds in every scope */
} Declaration;

typedef enum {
  EXPRESSION_CONSTANT,
  EXPRESSION_NAME,
  EXPRESSION_STRUCT,
  EXPRESSION_LIST,
  EXPRESSION_FUNCTION,
  EXPRESSION_BLOCK,
  EXPRESSION_IF,
  EXPRESSION_FOR,
  EXPRESSION_WHILE,
  EXPRESSION_PREFIX,
  EXPRESSION_CHAIN
} ExpressionKind;

struct Expression {
  ExpressionKind kind;
  Span span;
  union {
    const Term *constant;
    struct {
      const char *text;
      /* It means a declaration, a built-in, or else a slot of the frame `hops` levels out. */
      Declaration *declaration;
      const Term *builtin;
      size_t hops, slot;
    } name;
    Item *items;
    Definition *function;
    Binding *statements;
    struct {
      Expression *condition, *then, *otherwise; /* the last may be NULL */
    } branch;
    struct {
      Expression *items, *start; /* a `while` has no items, and a `for` may have no start */
      Definition *condition, *body;
    } loop;
    struct {
      TokenKind symbol;
      Expression *operand;
    } prefix;
    struct {
      Expression *first;
      Link *links;
    } chain;
  };
};

typedef struct Module {
  Source source;
  const char *name; /* the file's, without its folder and extension */
  bool loading;
  Declaration *declarations;
  Definition *functions; /* all of them, inner ones too, with each before those inside it */
  Map members;           /* name to Declaration */
  Map placements;        /* name to Placement, for the first names of those in its types */
  const Term *term;
  struct Module *next;
} Module;

/* Each gives false after a failure. */
bool parse_module(Workspace *workspace, Module *module);
bool resolve_module(Workspace *workspace, Module *module);

#endif
