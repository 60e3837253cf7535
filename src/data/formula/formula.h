/* Parses a model's formula, in R's notation, into a tree. design.h says what the tree means. */
#ifndef HANSA_DATA_FORMULA_FORMULA_H
#define HANSA_DATA_FORMULA_FORMULA_H

#include "base/arena.h"

enum {
  MAX_FORMULA_BYTES = 100000,
  MAX_FORMULA_NESTING = 64, /* brackets, calls and prefix operators inside one another */
  MAX_FORMULA_DEPTH = 2100  /* of the tree, which a long sum makes deep */
};

typedef enum {
  FORM_NUMBER,
  FORM_TEXT,
  FORM_NAME,
  FORM_DOT,
  FORM_CALL,     /* of `text`. `left` is the first argument, or NULL */
  FORM_BRACKETS, /* these three have only a `left` */
  FORM_NEGATE,
  FORM_NOT,
  FORM_OR,
  FORM_AND,
  FORM_EQUAL,
  FORM_UNEQUAL,
  FORM_LESS,
  FORM_AT_MOST,
  FORM_GREATER,
  FORM_AT_LEAST,
  FORM_PLUS,
  FORM_MINUS,
  FORM_TIMES,
  FORM_OVER,
  FORM_COLON,
  FORM_POWER
} FormKind;

/* One node of the tree. */
typedef struct Form {
  FormKind kind;
  Span span;
  size_t depth;
  double number;
  const char *text;
  struct Form *left, *right;
  struct Form *next; /* the argument after this one */
  size_t column;     /* of a name, once a design has found it */
} Form;

typedef struct {
  Form *outcome; /* NULL if nothing stands before the ~ */
  Form *terms;
} Formula;

/* The arena owns the tree and a copy of the text. `name` says where the text came from. */
bool formula_parse(const char *name, const char *text, Arena *arena, Formula *formula,
                   Error *error);

static inline bool form_compares(const Form *form) {
  return form->kind >= FORM_EQUAL && form->kind <= FORM_AT_LEAST;
}
bool form_calls(const Form *form, const char *function);
size_t form_count_arguments(const Form *call);
/* What is inside any brackets and I(). */
const Form *form_inside(const Form *form);
/* Fails with a caret under it, and with the hint unless that is NULL. */
bool form_fail(const Form *form, const char *hint, Error *error, const char *format, ...)
    PRINTF_LIKE(4, 5);

#endif
