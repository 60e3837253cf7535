/* Functions, blocks, branches, loops and declarations. */
#include "lang/parser.h"

#include <string.h>

#include "types/notation.h"

/* A custom placement that a type names is a constant in the whole file. */
static bool note_placements(Parser *parser, const Type *type) {
  if (type == NULL || !type->custom) return true;
  for (size_t i = 0; i < type->count; i++)
    if (!note_placements(parser, type->fields[i].type)) return false;
  const Placement *first = type->placement;
  if (first == NULL)
    return note_placements(parser, type->parameter) && note_placements(parser, type->result);
  while (first->rest != NULL) first = first->outer;
  return map_put_bytes(parser->placements, first->name, strlen(first->name), (void *)first,
                       parser->builder->error);
}

/* A type, if the token that introduces one is next. */
static const Type *parse_type_after(Parser *parser, TokenKind introducer) {
  if (!parser_at(parser, introducer)) return NULL;
  Builder *builder = parser->builder;
  size_t offset = span_end(parser->token.span);
  const Type *type = type_parse_at(builder->types, parser->source, &offset, builder->error);
  if (type == NULL || !note_placements(parser, type)) return NULL;
  parser->token.span = (Span){parser->source, (uint32_t)offset, 0};
  parser_advance(parser);
  return type;
}

/* pattern = name | "(" [pattern {"," pattern} [","]] ")" */
static Pattern *parse_pattern(Parser *parser) {
  Pattern *pattern = parser_new(parser, Pattern);
  if (pattern == NULL) return NULL;
  pattern->span = parser->token.span;
  if (!parser_at(parser, TOKEN_OPEN_ROUND)) {
    pattern->name = parser_name(parser, "a name");
    return pattern;
  }
  Brackets brackets;
  Pattern **tail = &pattern->parts;
  for (brackets_open(parser, &brackets, TOKEN_OPEN_ROUND); brackets_next(parser, &brackets);)
    if ((*tail = parse_pattern(parser)) != NULL) tail = &(*tail)->next;
  pattern->part_count = brackets.count;
  pattern->span = parser_span_from(parser, pattern->span);
  return brackets.count == 1 && !brackets.has_comma ? pattern->parts : pattern;
}

/* binding = pattern [":" type] */
static Binding *parse_binding(Parser *parser) {
  Binding *binding = parser_new(parser, Binding);
  if (binding == NULL) return NULL;
  binding->pattern = parse_pattern(parser);
  binding->type = parse_type_after(parser, TOKEN_COLON);
  return binding;
}

static Expression *parse_initial_value(Parser *parser) {
  parser_expect(parser, TOKEN_ASSIGN, "a name gets its value at once: name = value");
  return parse_expression(parser);
}

static Definition *define(Parser *parser, Span span, Binding *parameters, Expression *body) {
  size_t count = 0;
  for (const Binding *parameter = parameters; parameter != NULL; parameter = parameter->next)
    count++;
  Parameter *signature = builder_allocate(parser->builder, count, sizeof *signature);
  Definition *definition = parser_new(parser, Definition);
  if (definition == NULL) return NULL;
  *definition = (Definition){.span = span,
                             .parameters = parameters,
                             .signature = signature,
                             .parameter_count = count,
                             .body = body};
  for (const Binding *parameter = parameters; parameter != NULL; parameter = parameter->next) {
    const char *name = parameter->pattern->name;
    *signature++ = (Parameter){name != NULL ? name : "(...)", .optional = parameter->value != NULL};
  }
  return definition;
}

/* function = "(" [binding ["=" expression] {"," ...}] ")" ["->" type] block */
Expression *parse_function(Parser *parser, const char *name, Span span) {
  Brackets brackets;
  Binding *parameters = NULL, **tail = &parameters;
  for (brackets_open(parser, &brackets, TOKEN_OPEN_ROUND); brackets_next(parser, &brackets);) {
    if ((*tail = parse_binding(parser)) == NULL) continue;
    if (parser_accept(parser, TOKEN_ASSIGN)) (*tail)->value = parse_expression(parser);
    tail = &(*tail)->next;
  }
  const Type *result = parse_type_after(parser, TOKEN_ARROW);
  Definition *definition = define(parser, span, parameters, parse_block(parser));
  Expression *function = expression_create(parser, EXPRESSION_FUNCTION, span);
  if (function == NULL) return NULL;
  definition->name = name;
  definition->result = result;
  function->function = definition;
  return function;
}

/* statement = "let" binding "=" expression | "fn" name function | expression */
static Binding *parse_statement(Parser *parser) {
  if (parser_accept(parser, TOKEN_LET)) {
    Binding *let = parse_binding(parser);
    if (let != NULL) let->value = parse_initial_value(parser);
    return let;
  }
  Binding *statement = parser_new(parser, Binding);
  if (statement == NULL) return NULL;
  if (parser_at(parser, TOKEN_FN) && parser_peek(parser) == TOKEN_NAME) {
    parser_advance(parser);
    Pattern *name = parse_pattern(parser);
    if (name == NULL) return NULL;
    *statement =
        (Binding){name, .value = parse_function(parser, name->name, name->span), .recursive = true};
  } else {
    statement->value = parse_expression(parser);
  }
  return statement;
}

/* block = "{" {statement} "}" */
Expression *parse_block(Parser *parser) {
  Expression *block = expression_create(parser, EXPRESSION_BLOCK, parser->token.span);
  if (block == NULL) return NULL;
  Brackets brackets;
  brackets_open(parser, &brackets, TOKEN_OPEN_CURLY);
  Binding *last = NULL, **tail = &block->statements;
  while (!parser_at(parser, TOKEN_CLOSE_CURLY) && !parser_at(parser, TOKEN_END)) {
    if ((*tail = last = parse_statement(parser)) != NULL) tail = &last->next;
    parser_end_statement(parser);
  }
  if (last != NULL && last->pattern != NULL && parser_at(parser, TOKEN_CLOSE_CURLY))
    parser_refuse(parser, "the block's value",
                  "a block ends with the value that it gives, such as the name just defined");
  brackets_close(parser, &brackets);
  return block;
}

/* The expression after `if`, `in`, `while` or `with`, where these can nest with no bracket. */
static Expression *parse_heading(Parser *parser) {
  Expression *expression = parser_enter(parser) ? parse_expression(parser) : NULL;
  parser->depth--;
  return expression;
}

/* if = "if" expression block ["else" (if | block)] */
Expression *parse_if(Parser *parser) {
  Expression *first = NULL;
  for (Expression **tail = &first;; tail = &(*tail)->branch.otherwise) {
    if (!parser_at(parser, TOKEN_IF)) {
      *tail = parse_block(parser);
      return first;
    }
    if ((*tail = expression_create(parser, EXPRESSION_IF, parser->token.span)) == NULL) return NULL;
    parser_advance(parser);
    (*tail)->branch.condition = parse_heading(parser);
    (*tail)->branch.then = parse_block(parser);
    if (!parser_accept(parser, TOKEN_ELSE)) return first;
  }
}

static Definition *define_loop(Parser *parser, Span span, Binding *parameters, Expression *body) {
  Definition *definition = define(parser, span, parameters, body);
  if (definition != NULL) definition->is_loop = true;
  return definition;
}

/* state = binding "=" expression */
static Binding *parse_state(Parser *parser, Expression *loop) {
  Binding *state = parse_binding(parser);
  parser_expect(parser, TOKEN_ASSIGN, "give the state its first value: with total = 0");
  loop->loop.start = parse_heading(parser);
  return state;
}

/* for = "for" binding "in" expression ["with" state] block */
Expression *parse_for(Parser *parser) {
  Expression *loop = expression_create(parser, EXPRESSION_FOR, parser->token.span);
  if (loop == NULL) return NULL;
  parser_advance(parser);
  Binding *parameters = parse_binding(parser);
  parser_expect(parser, TOKEN_IN,
                parser_at(parser, TOKEN_COMMA) ? "put several names in brackets: for (i, x) in ..."
                                               : "write: for x in xs { ... }");
  loop->loop.items = parse_heading(parser);
  Binding *state = parser_accept(parser, TOKEN_WITH) ? parse_state(parser, loop) : NULL;
  if (state != NULL) {
    state->next = parameters;
    parameters = state;
  }
  loop->loop.body = define_loop(parser, loop->span, parameters, parse_block(parser));
  return loop;
}

/* while = "while" expression "with" state block */
Expression *parse_while(Parser *parser) {
  Expression *loop = expression_create(parser, EXPRESSION_WHILE, parser->token.span);
  if (loop == NULL) return NULL;
  parser_advance(parser);
  Expression *condition = parse_heading(parser);
  parser_expect(parser, TOKEN_WITH, "a loop names its state: while n < 10 with n = 0 { n + 1 }");
  Binding *state = parse_state(parser, loop);
  loop->loop.condition = define_loop(parser, loop->span, state, condition);
  loop->loop.body = define_loop(parser, loop->span, state, parse_block(parser));
  return loop;
}

static void parse_declared_name(Parser *parser, Declaration *declaration) {
  declaration->span = parser->token.span;
  declaration->name = parser_name(parser, "a name");
}

/* import = "import" name ["as" name] | "import" text "as" name */
static void parse_import(Parser *parser, Declaration *import) {
  import->target_is_path = parser_at(parser, TOKEN_TEXT);
  if (import->target_is_path) {
    import->span = parser->token.span;
    import->target = parser->token.text.bytes;
    parser_advance(parser);
  } else {
    parse_declared_name(parser, import);
    import->target = import->name;
  }
  if (parser_at_word(parser, "as")) {
    parser_advance(parser);
    import->name = parser_name(parser, "a name");
  } else if (import->target_is_path || parser_at(parser, TOKEN_DOT)) {
    parser_refuse(parser, "'as'", "write: import \"file.hansa\" as name");
  } else if (parser_at(parser, TOKEN_MINUS)) {
    parser_refuse(parser, "the end of the line", "in a module's name, write '_' for '-'");
  }
}

/* value = name [":" type] "=" expression */
static void parse_value(Parser *parser, Declaration *declaration) {
  parse_declared_name(parser, declaration);
  bool typed = declaration->kind == DECLARATION_LET;
  const Type *type = typed ? parse_type_after(parser, TOKEN_COLON) : NULL;
  Definition *definition = define(parser, declaration->span, NULL, parse_initial_value(parser));
  if (definition != NULL) definition->result = type;
  declaration->definition = definition;
}

/* declaration = import | ["pub"] ("fn" name function | "let" value | "setting" value) */
static void parse_declaration(Parser *parser, Declaration *declaration) {
  declaration->is_public = parser_accept(parser, TOKEN_PUB);
  if (parser_accept(parser, TOKEN_IMPORT)) {
    declaration->kind = DECLARATION_IMPORT;
    parse_import(parser, declaration);
  } else if (parser_accept(parser, TOKEN_FN)) {
    declaration->kind = DECLARATION_FUNCTION;
    parse_declared_name(parser, declaration);
    Expression *function = parse_function(parser, declaration->name, declaration->span);
    if (function != NULL) declaration->definition = function->function;
  } else if (parser_accept(parser, TOKEN_LET)) {
    declaration->kind = DECLARATION_LET;
    parse_value(parser, declaration);
  } else if (parser_at_word(parser, "setting")) {
    parser_advance(parser);
    declaration->kind = DECLARATION_SETTING;
    declaration->is_public = true;
    parse_value(parser, declaration);
  } else {
    parser_refuse(parser, "'fn', 'let', 'setting' or 'import'",
                  parser_at(parser, TOKEN_CLOSE_CURLY)
                      ? "this bracket closes nothing"
                      : "a file holds declarations, such as: pub fn main() { 1 + 1 }");
  }
}

bool parse_module(Workspace *workspace, Module *module) {
  Parser parser = {workspace, workspace->builder, &module->source,
                   .token = token_read(workspace->builder, &module->source, 0),
                   .placements = &module->placements};
  for (Declaration **tail = &module->declarations; !parser_at(&parser, TOKEN_END);) {
    if ((*tail = parser_new(&parser, Declaration)) == NULL) break;
    parse_declaration(&parser, *tail);
    parser_end_statement(&parser);
    tail = &(*tail)->next;
  }
  return !builder_failed(workspace->builder);
}
