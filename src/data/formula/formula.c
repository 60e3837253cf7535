#include "data/formula/formula.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

typedef struct {
  const Source *source;
  const char *at;
  size_t nesting;
  Arena *arena;
  Error *error;
} Parser;

/* As in R, from the loosest to the tightest. */
enum {
  BINDS_OR = 1,
  BINDS_AND,
  BINDS_NOT,
  BINDS_TEST,
  BINDS_SUM,
  BINDS_PRODUCT,
  BINDS_COLON,
  BINDS_SIGN,
  BINDS_POWER
};

typedef struct {
  const char *text;
  FormKind kind;
  int binding;
} Operator;

/* One that starts with another comes before it. */
static const Operator operators[] = {
    {"**", FORM_POWER, BINDS_POWER},  {"^", FORM_POWER, BINDS_POWER},
    {"|", FORM_OR, BINDS_OR},         {"&", FORM_AND, BINDS_AND},
    {"==", FORM_EQUAL, BINDS_TEST},   {"!=", FORM_UNEQUAL, BINDS_TEST},
    {"<=", FORM_AT_MOST, BINDS_TEST}, {">=", FORM_AT_LEAST, BINDS_TEST},
    {"<", FORM_LESS, BINDS_TEST},     {">", FORM_GREATER, BINDS_TEST},
    {"+", FORM_PLUS, BINDS_SUM},      {"-", FORM_MINUS, BINDS_SUM},
    {"*", FORM_TIMES, BINDS_PRODUCT}, {"/", FORM_OVER, BINDS_PRODUCT},
    {":", FORM_COLON, BINDS_COLON}};

bool form_calls(const Form *form, const char *function) {
  return form->kind == FORM_CALL && strcmp(form->text, function) == 0;
}

size_t form_count_arguments(const Form *call) {
  size_t count = 0;
  for (const Form *argument = call->left; argument != NULL; argument = argument->next) count++;
  return count;
}

const Form *form_inside(const Form *form) {
  while (form->kind == FORM_BRACKETS || (form_calls(form, "I") && form_count_arguments(form) == 1))
    form = form->left;
  return form;
}

bool form_fail(const Form *form, const char *hint, Error *error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  error_set_list(error, HANSA_USAGE_ERROR, format, arguments);
  va_end(arguments);
  error_locate(error, form->span);
  return hint != NULL && fail_hint(error, "%s", hint);
}

static Span span_between(const Parser *parser, const char *start, const char *end) {
  return (Span){parser->source, (uint32_t)(start - parser->source->text), (uint32_t)(end - start)};
}

static Form *refuse(const Parser *parser, const char *start, const char *end, const char *cause,
                    const char *hint) {
  form_fail(&(Form){.span = span_between(parser, start, end)}, hint, parser->error, "%s", cause);
  return NULL;
}

/* Text that was pasted from a document may have no-break spaces. */
static char peek(Parser *parser) {
  while (strncmp(parser->at += strspn(parser->at, " \t\r\n"), "\xC2\xA0", 2) == 0) parser->at += 2;
  return *parser->at;
}

/* Dashes and curly quotes, which word processors put in place of plain ones. */
static bool is_typographic(const char *at) {
  return strncmp(at, "\xE2\x80", 2) == 0 || strncmp(at, "\xE2\x88", 2) == 0;
}

static size_t name_length(const char *start) {
  const char *at = start;
  while (is_digit(*at) || ((*at | 0x20) >= 'a' && (*at | 0x20) <= 'z') || *at == '_' ||
         *at == '.' ||
         ((unsigned char)*at >= 0x80 && !is_typographic(at) && strncmp(at, "\xC2\xA0", 2) != 0))
    at++;
  return (size_t)(at - start);
}

#define BACKQUOTES "put a name that has spaces or signs between backquotes, as in `body mass`"

static Form *refuse_here(Parser *parser, const char *cause, const char *hint) {
  const char *at = (peek(parser), parser->at);
  if (is_typographic(at))
    return refuse(parser, at, at + 3, "the formula has a typographic sign here",
                  "type it again as a plain -, ~ or quote");
  size_t length = name_length(at);
  return refuse(parser, at, at + (length > 0 ? length : *at != '\0'), cause, hint);
}

/* It ends where the parser stands. */
static Form *make(Parser *parser, FormKind kind, const char *start, Form *left, Form *right) {
  Form *form = arena_allocate(parser->arena, 1, sizeof *form, parser->error);
  if (form == NULL) return NULL;
  const char *end =
      right != NULL ? parser->source->text + right->span.offset + right->span.length : parser->at;
  while (end > start && strchr(" \t\r\n", end[-1]) != NULL) end--;
  *form = (Form){kind, span_between(parser, start, end), .left = left, .right = right};
  for (const Form *child = left; child != NULL; child = child->next)
    if (child->depth >= form->depth) form->depth = child->depth + 1;
  if (right != NULL && right->depth >= form->depth) form->depth = right->depth + 1;
  return form->depth <= MAX_FORMULA_DEPTH
             ? form
             : refuse(parser, start, end, "the formula has too many terms", "leave some out");
}

static Form *with_text(Parser *parser, Form *form, const char *text, size_t length) {
  return form != NULL &&
                 (form->text = arena_copy_text(parser->arena, text, length, parser->error)) != NULL
             ? form
             : NULL;
}

static Form *parse_expression(Parser *parser, int loosest);

static bool close_bracket(Parser *parser, const char *opener) {
  if (peek(parser) == ')') return parser->at++, true;
  if (*parser->at == '\0')
    refuse(parser, opener, opener + 1, "this bracket is never closed", "add a )");
  else if (*parser->at == '=')
    refuse_here(parser, "a formula takes no named arguments",
                "give them in order, without names; to compare two values, write ==");
  else
    refuse_here(parser, "an operator or a ) should come before this", BACKQUOTES);
  return false;
}

/* call = name "(" [expression {"," expression}] ")" */
static Form *parse_call(Parser *parser, const char *name, size_t length) {
  const char *opener = parser->at++;
  Form *first = NULL, **place = &first;
  for (bool has_more = peek(parser) != ')'; has_more; place = &(*place)->next) {
    if ((*place = parse_expression(parser, BINDS_OR)) == NULL) return NULL;
    has_more = peek(parser) == ',';
    parser->at += has_more;
  }
  return close_bracket(parser, opener)
             ? with_text(parser, make(parser, FORM_CALL, name, first, NULL), name, length)
             : NULL;
}

static Form *parse_quoted(Parser *parser) {
  const char *start = parser->at, *end = strchr(start + 1, *start);
  if (end == NULL)
    return refuse(parser, start, start + 1, "this quote is never closed", "add the other one");
  parser->at = end + 1;
  return with_text(parser, make(parser, *start == '`' ? FORM_NAME : FORM_TEXT, start, NULL, NULL),
                   start + 1, (size_t)(end - start - 1));
}

static Form *parse_number(Parser *parser) {
  const char *start = parser->at;
  char *end;
  double number = strtod(start, &end);
  if (name_length(end) > 0 || !isfinite(number) || (start[1] | 0x20) == 'x')
    return refuse_here(parser, "this is neither a number nor a name",
                       "put a name that starts with a digit between backquotes, as in `2nd_dose`");
  parser->at = end;
  Form *form = make(parser, FORM_NUMBER, start, NULL, NULL);
  if (form != NULL) form->number = number;
  return form;
}

/* operand = number | text | name | "." | call | "(" expression ")" | ("-" | "+" | "!") expression
 */
static Form *parse_operand(Parser *parser) {
  char first = peek(parser);
  const char *start = parser->at;
  if (first == '`' || first == '"' || first == '\'') return parse_quoted(parser);
  if (is_digit(first) || (first == '.' && is_digit(start[1]))) return parse_number(parser);
  if (first == '(' || first == '-' || first == '+' || first == '!') {
    parser->at++;
    Form *inner = parse_expression(parser, first == '('   ? BINDS_OR
                                           : first == '!' ? BINDS_NOT
                                                          : BINDS_SIGN);
    if (inner == NULL || first == '+') return inner;
    if (first == '(' && !close_bracket(parser, start)) return NULL;
    return make(parser,
                first == '('   ? FORM_BRACKETS
                : first == '-' ? FORM_NEGATE
                               : FORM_NOT,
                start, inner, NULL);
  }
  size_t length = name_length(start);
  if (length == 0)
    return refuse_here(parser,
                       first == '\0' ? "the formula ends where a column's name should come"
                                     : "a column's name should come here",
                       first == '\0' ? "add one, or write 1 for an intercept alone" : BACKQUOTES);
  parser->at += length;
  if (first == '.' && length == 1) return make(parser, FORM_DOT, start, NULL, NULL);
  if (peek(parser) == '(') return parse_call(parser, start, length);
  parser->at = start + length;
  return with_text(parser, make(parser, FORM_NAME, start, NULL, NULL), start, length);
}

static const Operator *next_operator(Parser *parser) {
  peek(parser);
  for (const Operator *each = operators; each < operators + COUNT_OF(operators); each++)
    if (strncmp(parser->at, each->text, strlen(each->text)) == 0) return each;
  return NULL;
}

/* expression = operand {operator operand} */
static Form *parse_expression(Parser *parser, int loosest) {
  if (parser->nesting == MAX_FORMULA_NESTING)
    return refuse_here(parser, "the formula is nested too deeply", "use fewer brackets");
  parser->nesting++;
  const char *start = (peek(parser), parser->at);
  Form *left = parse_operand(parser);
  for (const Operator *found;
       left != NULL && (found = next_operator(parser)) != NULL && found->binding >= loosest;) {
    parser->at += strlen(found->text);
    Form *right = parse_expression(parser, found->binding + (found->kind != FORM_POWER));
    left = right != NULL ? make(parser, found->kind, start, left, right) : NULL;
  }
  parser->nesting--;
  return left;
}

static bool check_end(Parser *parser, char wanted) {
  char found = peek(parser);
  if (found == wanted) return true;
  static const char example[] = "write the outcome, a ~ and the terms, as in 'ill ~ age + sex'";
  if (found == '\0' || (found == '=' && wanted == '~'))
    refuse_here(parser, "the formula has no ~", example);
  else if (found == '~')
    refuse_here(parser, "the formula has a second ~", example);
  else if (found == ')')
    refuse_here(parser, "this bracket was never opened", "leave it out");
  else if (found == ',')
    refuse_here(parser, "a comma does not join terms", "join them with +");
  else
    refuse_here(parser, "an operator such as + should come before this", BACKQUOTES);
  return false;
}

/* formula = [expression] "~" expression */
bool formula_parse(const char *name, const char *text, Arena *arena, Formula *formula,
                   Error *error) {
  size_t length = strnlen(text, MAX_FORMULA_BYTES + 1);
  if (length > MAX_FORMULA_BYTES) {
    error_set(error, HANSA_LIMIT_ERROR, "%s is longer than the limit of %d bytes", name,
              MAX_FORMULA_BYTES);
    return fail_hint(error, "write . for all the other columns");
  }
  if (!text_is_utf8(text, length)) return fail(error, HANSA_USAGE_ERROR, "%s is not UTF-8", name);
  Source *source = arena_allocate(arena, 1, sizeof *source, error);
  if (source == NULL || (text = arena_copy_text(arena, text, length, error)) == NULL) return false;
  *source = (Source){name, text, .length = length};
  Parser parser = {source, text, 0, arena, error};
  *formula = (Formula){0};
  if ((peek(&parser) != '~' && (formula->outcome = parse_expression(&parser, BINDS_OR)) == NULL) ||
      !check_end(&parser, '~'))
    return false;
  parser.at++;
  return (formula->terms = parse_expression(&parser, BINDS_OR)) != NULL && check_end(&parser, '\0');
}
