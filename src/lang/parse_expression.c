/* Operators, calls and literals. */
#include "lang/parser.h"

typedef enum {
  BINDS_NOTHING,
  BINDS_OR,
  BINDS_AND,
  BINDS_NOT,
  BINDS_COMPARISON,
  BINDS_SUM,
  BINDS_PRODUCT,
  BINDS_SIGN,
  BINDS_POWER
} Precedence;

static const Precedence precedences[TOKEN_KIND_COUNT] = {[TOKEN_OR] = BINDS_OR,
                                                         [TOKEN_AND] = BINDS_AND,
                                                         [TOKEN_EQUAL] = BINDS_COMPARISON,
                                                         [TOKEN_NOT_EQUAL] = BINDS_COMPARISON,
                                                         [TOKEN_LESS] = BINDS_COMPARISON,
                                                         [TOKEN_LESS_EQUAL] = BINDS_COMPARISON,
                                                         [TOKEN_GREATER] = BINDS_COMPARISON,
                                                         [TOKEN_GREATER_EQUAL] = BINDS_COMPARISON,
                                                         [TOKEN_PLUS] = BINDS_SUM,
                                                         [TOKEN_MINUS] = BINDS_SUM,
                                                         [TOKEN_STAR] = BINDS_PRODUCT,
                                                         [TOKEN_SLASH] = BINDS_PRODUCT,
                                                         [TOKEN_FLOOR_DIVIDE] = BINDS_PRODUCT,
                                                         [TOKEN_PERCENT] = BINDS_PRODUCT,
                                                         [TOKEN_POWER] = BINDS_POWER};

/* Outside round and square brackets, a new line that could start a statement does. So does "//",
 * which is far more likely to be a mistaken comment than a division. */
static bool continues_expression(const Parser *parser) {
  const Token *token = &parser->token;
  if (builder_failed(parser->builder)) return false;
  if (!token->starts_line) return true;
  if (parser->opener != NULL && parser->opener->kind != TOKEN_OPEN_CURLY) return true;
  return token->kind != TOKEN_MINUS && token->kind != TOKEN_OPEN_ROUND &&
         token->kind != TOKEN_OPEN_SQUARE && token->kind != TOKEN_FLOOR_DIVIDE;
}

/* items = [item {"," item} [","]];  item = ".." expression | [name "="] expression */
static Item *parse_items(Parser *parser, Brackets *brackets, TokenKind opener) {
  Item *first = NULL, **tail = &first;
  for (brackets_open(parser, brackets, opener); brackets_next(parser, brackets);) {
    Item *item = parser_new(parser, Item);
    if (item == NULL) continue;
    item->span = parser->token.span;
    item->spread = parser_accept(parser, TOKEN_SPREAD);
    bool word = parser_at(parser, TOKEN_NAME) || token_is_keyword(parser->token.kind);
    if (opener == TOKEN_OPEN_ROUND && !item->spread && word &&
        parser_peek(parser) == TOKEN_ASSIGN) {
      item->name = parser_name(parser, "a name");
      parser_advance(parser);
    }
    item->value = parse_expression(parser);
    *tail = item;
    tail = &item->next;
  }
  return first;
}

/* collection = "(" items ")" | "[" items "]", where "(" expression ")" only groups */
static Expression *parse_collection(Parser *parser) {
  Token opener = parser->token;
  Brackets brackets;
  Item *items = parse_items(parser, &brackets, opener.kind);
  bool round = opener.kind == TOKEN_OPEN_ROUND;
  if (round && items != NULL && !brackets.has_comma && items->name == NULL && !items->spread)
    return items->value;
  Expression *collection = expression_create(parser, round ? EXPRESSION_STRUCT : EXPRESSION_LIST,
                                             parser_span_from(parser, opener.span));
  if (collection != NULL) collection->items = items;
  return collection;
}

static Expression *parse_constant(Parser *parser, const Term *term) {
  Expression *constant = expression_create(parser, EXPRESSION_CONSTANT, parser->token.span);
  if (constant != NULL) constant->constant = term;
  parser_advance(parser);
  return constant;
}

static Expression *parse_name(Parser *parser) {
  Expression *name = expression_create(parser, EXPRESSION_NAME, parser->token.span);
  bool returns = parser_at_word(parser, "return") && parser_peek(parser) != TOKEN_CLOSE_CURLY;
  if (returns)
    return parser_refuse(parser, "a value", "a block gives its last line; drop 'return'");
  if (name != NULL) name->name.text = parser_name(parser, "a name");
  return name;
}

/* primary = number | text | "true" | "false" | name | collection | block | function | if | loop */
static Expression *parse_primary(Parser *parser) {
  Workspace *workspace = parser->workspace;
  Token token = parser->token;
  switch (token.kind) {
  case TOKEN_INTEGER: return parse_constant(parser, term_integer(workspace, token.integer));
  case TOKEN_FLOAT: return parse_constant(parser, term_float(workspace, token.real));
  case TOKEN_TEXT:
    return parse_constant(parser, term_text(workspace, token.text.bytes, token.text.length));
  case TOKEN_TRUE:
  case TOKEN_FALSE: return parse_constant(parser, term_bool(workspace, token.kind == TOKEN_TRUE));
  case TOKEN_NAME: return parse_name(parser);
  case TOKEN_OPEN_ROUND:
  case TOKEN_OPEN_SQUARE: return parse_collection(parser);
  case TOKEN_OPEN_CURLY: return parse_block(parser);
  case TOKEN_IF: return parse_if(parser);
  case TOKEN_FOR: return parse_for(parser);
  case TOKEN_WHILE: return parse_while(parser);
  case TOKEN_FN: parser_advance(parser); return parse_function(parser, NULL, token.span);
  default: return parser_refuse(parser, "a value", NULL);
  }
}

/* An expression that grows to the right. */
typedef struct {
  Expression *whole;
  Span start;
  Link **tail; /* NULL until it has a link */
} Chain;

static Link *chain_extend(Parser *parser, Chain *chain, LinkKind kind) {
  Link *link = parser_new(parser, Link);
  if (link == NULL) return NULL;
  if (chain->tail == NULL) {
    Expression *whole = expression_create(parser, EXPRESSION_CHAIN, chain->start);
    if (whole == NULL) return NULL;
    whole->chain.first = chain->whole;
    chain->whole = whole;
    chain->tail = &whole->chain.links;
  }
  *link = (Link){.kind = kind, .symbol = parser->token.kind, .span = parser->token.span};
  *chain->tail = link;
  chain->tail = &link->next;
  return link;
}

static Expression *chain_finish(Parser *parser, Chain *chain) {
  if (chain->tail != NULL) chain->whole->span = parser_span_from(parser, chain->start);
  return chain->whole;
}

/* index = "[" expression "]" | "[" [expression] ":" [expression] "]" */
static void parse_index(Parser *parser, Link *link) {
  Brackets brackets;
  brackets_open(parser, &brackets, TOKEN_OPEN_SQUARE);
  if (!parser_at(parser, TOKEN_COLON)) link->operand = parse_expression(parser);
  if (parser_accept(parser, TOKEN_COLON)) {
    link->kind = LINK_SLICE;
    if (!parser_at(parser, TOKEN_CLOSE_SQUARE)) link->stop = parse_expression(parser);
  }
  if (parser_at(parser, TOKEN_COMMA))
    parser_refuse(parser, "']'", "write x[i][j], or gather(x, i, axis = 1) for another axis");
  brackets_close(parser, &brackets);
}

/* postfix = primary {"." name | "(" items ")" | index} */
static Expression *parse_postfix(Parser *parser) {
  Chain chain = {.start = parser->token.span};
  chain.whole = parse_primary(parser);
  while (continues_expression(parser)) {
    TokenKind kind = parser->token.kind;
    if (kind != TOKEN_DOT && kind != TOKEN_OPEN_ROUND && kind != TOKEN_OPEN_SQUARE) break;
    Link *link = chain_extend(parser, &chain, LINK_INDEX);
    if (link == NULL) break;
    if (parser_accept(parser, TOKEN_DOT)) {
      link->kind = LINK_FIELD;
      link->span = parser->token.span;
      link->field = parser_name(parser, "the name of a field");
    } else if (kind == TOKEN_OPEN_ROUND) {
      Brackets brackets;
      link->kind = LINK_CALL;
      link->arguments = parse_items(parser, &brackets, kind);
      link->span = parser_span_from(parser, chain.start);
    } else {
      parse_index(parser, link);
      link->span = parser_span_from(parser, link->span);
    }
  }
  return chain_finish(parser, &chain);
}

static Expression *parse_binary(Parser *parser, Precedence weakest);

static Expression *parse_nested(Parser *parser, Precedence weakest) {
  Expression *expression = parser_enter(parser) ? parse_binary(parser, weakest) : NULL;
  parser->depth--;
  return expression;
}

/* prefix = ("-" | "not") operand | postfix */
static Expression *parse_prefix(Parser *parser) {
  Token token = parser->token;
  if (!parser_accept(parser, TOKEN_MINUS) && !parser_accept(parser, TOKEN_NOT))
    return parse_postfix(parser);
  Expression *operand = parse_nested(parser, token.kind == TOKEN_NOT ? BINDS_NOT : BINDS_SIGN);
  Expression *prefix =
      expression_create(parser, EXPRESSION_PREFIX, parser_span_from(parser, token.span));
  if (prefix == NULL) return NULL;
  prefix->prefix.symbol = token.kind;
  prefix->prefix.operand = operand;
  return prefix;
}

/* binary = prefix {operator binary}; only "**" groups to the right */
static Expression *parse_binary(Parser *parser, Precedence weakest) {
  Chain chain = {.start = parser->token.span};
  chain.whole = parse_prefix(parser);
  for (Precedence last = BINDS_NOTHING; continues_expression(parser);) {
    Precedence precedence = precedences[parser->token.kind];
    if (precedence < weakest) break;
    if (precedence == BINDS_COMPARISON && last == BINDS_COMPARISON)
      return parser_refuse(parser, "'and' between two comparisons", "write a < b and b < c");
    Link *link = chain_extend(parser, &chain, LINK_BINARY);
    if (link == NULL) break;
    parser_advance(parser);
    if (parser_at(parser, TOKEN_ASSIGN))
      return parser_refuse(parser, "a value", "values never change: write 'let x = x + 1'");
    link->operand = precedence == BINDS_POWER ? parse_nested(parser, BINDS_SIGN)
                                              : parse_binary(parser, precedence + 1);
    last = precedence;
  }
  return chain_finish(parser, &chain);
}

Expression *parse_expression(Parser *parser) {
  return builder_failed(parser->builder) ? NULL : parse_binary(parser, BINDS_OR);
}
