/* The parser's stream of tokens, and its messages. */
#include "lang/parser.h"

#include <stdio.h>
#include <string.h>

enum { QUOTED_BYTES = 40 };

void parser_advance(Parser *parser) {
  parser->consumed = span_end(parser->token.span);
  parser->token = token_read(parser->builder, parser->source, parser->consumed);
}

bool parser_accept(Parser *parser, TokenKind kind) {
  if (!parser_at(parser, kind)) return false;
  parser_advance(parser);
  return true;
}

bool parser_at_word(const Parser *parser, const char *word) {
  Span span = parser->token.span;
  return parser_at(parser, TOKEN_NAME) && span.length == strlen(word) &&
         memcmp(span.source->text + span.offset, word, span.length) == 0;
}

TokenKind parser_peek(const Parser *parser) {
  return token_read(parser->builder, parser->source, span_end(parser->token.span)).kind;
}

Span parser_span_from(const Parser *parser, Span start) {
  if (parser->consumed > start.offset) start.length = (uint32_t)(parser->consumed - start.offset);
  return start;
}

static TokenKind closer_of(const Token *opener) { return opener->kind + 1; }

/* Whether the next token shows that the innermost bracket should have been closed by now. */
static bool has_left_brackets(const Parser *parser) {
  const Token *token = &parser->token;
  if (parser->opener == NULL) return false;
  bool closes = token->kind == TOKEN_CLOSE_ROUND || token->kind == TOKEN_CLOSE_SQUARE ||
                token->kind == TOKEN_CLOSE_CURLY;
  bool in_block = parser->opener->kind == TOKEN_OPEN_CURLY;
  if (closes) return !in_block && token->kind != closer_of(parser->opener);
  return token->kind == TOKEN_END ||
         (token->starts_line && (token->kind == TOKEN_PUB || token->kind == TOKEN_LET));
}

static void *refuse_unclosed(Parser *parser) {
  const Token *opener = parser->opener;
  fail_at(parser->builder, opener->span, "unclosed", "this '%s' is never closed",
          token_spelling(opener->kind));
  const char *closer = token_spelling(closer_of(opener));
  if (parser->token.kind == TOKEN_END)
    return builder_hint(parser->builder, "the file ends before its '%s'", closer);
  return builder_hint(parser->builder, "add '%s' before the '%s' on line %zu", closer,
                      token_spelling(parser->token.kind), span_line(parser->token.span));
}

void *parser_refuse(Parser *parser, const char *wanted, const char *hint) {
  Builder *builder = parser->builder;
  if (builder_failed(builder)) return NULL;
  if (has_left_brackets(parser)) return refuse_unclosed(parser);
  Span span = parser->token.span;
  if (parser->token.kind == TOKEN_END) {
    span.offset = (uint32_t)parser->consumed;
    fail_at(builder, span, "syntax", "expected %s, but the file ends", wanted);
  } else if (parser->token.kind == TOKEN_TEXT) {
    fail_at(builder, span, "syntax", "expected %s, found text", wanted);
  } else {
    fail_at(builder, span, "syntax", "expected %s, found '%.*s'", wanted,
            span.length < QUOTED_BYTES ? (int)span.length : QUOTED_BYTES,
            span.source->text + span.offset);
  }
  if (parser->token.kind == TOKEN_FLOOR_DIVIDE) hint = "comments start with '#'";
  return hint != NULL ? builder_hint(builder, "%s", hint) : NULL;
}

bool parser_expect(Parser *parser, TokenKind kind, const char *hint) {
  if (parser_accept(parser, kind)) return true;
  char wanted[16];
  snprintf(wanted, sizeof wanted, "'%s'", token_spelling(kind));
  parser_refuse(parser, wanted, hint);
  return false;
}

const char *parser_name(Parser *parser, const char *wanted) {
  Span span = parser->token.span;
  if (parser_accept(parser, TOKEN_NAME))
    return copy_text(parser->workspace, span.source->text + span.offset, span.length);
  bool reserved = token_is_keyword(parser->token.kind);
  return parser_refuse(parser, wanted, reserved ? "that word is reserved; choose another" : NULL);
}

bool parser_enter(Parser *parser) {
  if (parser->depth == MAX_SYNTAX_DEPTH)
    fail_limit(builder_at(parser->builder, parser->token.span), "the nesting of this expression",
               MAX_SYNTAX_DEPTH, "name its inner parts with 'let'");
  parser->depth++;
  return !builder_failed(parser->builder);
}

void parser_end_statement(Parser *parser) {
  if (parser_accept(parser, TOKEN_SEMICOLON) || parser->token.starts_line ||
      parser_at(parser, TOKEN_END) || parser_at(parser, TOKEN_CLOSE_CURLY))
    return;
  parser_refuse(
      parser, "the end of the line",
      parser_at(parser, TOKEN_ASSIGN)
          ? "values never change: write 'let name = ...' for a new one, or '==' to compare"
          : "an operator or a bracket may be missing; each statement has its own line");
}

void brackets_open(Parser *parser, Brackets *brackets, TokenKind opener) {
  *brackets = (Brackets){.opener = parser->token, .outer = parser->opener};
  const char *hint = opener == TOKEN_OPEN_CURLY ? "a body goes between '{' and '}'" : NULL;
  if (parser_at(parser, TOKEN_ASSIGN) && hint != NULL) hint = "write '==' to compare";
  if (parser_expect(parser, opener, hint)) parser->opener = &brackets->opener;
  parser_enter(parser);
}

void brackets_close(Parser *parser, Brackets *brackets) {
  if (!builder_failed(parser->builder)) parser_expect(parser, closer_of(&brackets->opener), NULL);
  parser->opener = brackets->outer;
  parser->depth--;
}

bool brackets_next(Parser *parser, Brackets *brackets) {
  TokenKind closer = closer_of(&brackets->opener);
  if (brackets->count > 0 && !parser_at(parser, closer))
    brackets->has_comma |= parser_expect(
        parser, TOKEN_COMMA, "put a comma between items, and close the bracket after the last");
  if (parser_at(parser, closer) || parser_at(parser, TOKEN_END)) {
    brackets_close(parser, brackets);
    return false;
  }
  brackets->count++;
  return true;
}

Expression *expression_create(Parser *parser, ExpressionKind kind, Span span) {
  Expression *expression = parser_new(parser, Expression);
  if (expression == NULL) return NULL;
  expression->kind = kind;
  expression->span = span;
  return expression;
}
