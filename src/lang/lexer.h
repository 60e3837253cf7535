/* Cuts source text into tokens, one at a time, so that the type parser can take over anywhere. */
#ifndef HANSA_LANG_LEXER_H
#define HANSA_LANG_LEXER_H

#include "ir/node.h"

typedef enum {
  TOKEN_END,
  TOKEN_NAME,
  TOKEN_INTEGER,
  TOKEN_FLOAT,
  TOKEN_TEXT,
  /* Keywords. */
  TOKEN_AND,
  TOKEN_ELSE,
  TOKEN_FALSE,
  TOKEN_FN,
  TOKEN_FOR,
  TOKEN_IF,
  TOKEN_IMPORT,
  TOKEN_IN,
  TOKEN_LET,
  TOKEN_NOT,
  TOKEN_OR,
  TOKEN_PUB,
  TOKEN_TRUE,
  TOKEN_WHILE,
  TOKEN_WITH,
  /* Punctuation. Where one spelling starts another, the longer comes first. */
  TOKEN_ARROW,
  TOKEN_SPREAD,
  TOKEN_POWER,
  TOKEN_FLOOR_DIVIDE,
  TOKEN_EQUAL,
  TOKEN_NOT_EQUAL,
  TOKEN_LESS_EQUAL,
  TOKEN_GREATER_EQUAL,
  TOKEN_LESS,
  TOKEN_GREATER,
  TOKEN_PLUS,
  TOKEN_MINUS,
  TOKEN_STAR,
  TOKEN_SLASH,
  TOKEN_PERCENT,
  TOKEN_ASSIGN,
  TOKEN_DOT,
  TOKEN_COMMA,
  TOKEN_COLON,
  TOKEN_SEMICOLON,
  TOKEN_OPEN_ROUND,
  TOKEN_CLOSE_ROUND,
  TOKEN_OPEN_SQUARE,
  TOKEN_CLOSE_SQUARE,
  TOKEN_OPEN_CURLY,
  TOKEN_CLOSE_CURLY,
  TOKEN_KIND_COUNT
} TokenKind;

typedef struct {
  TokenKind kind;
  Span span;
  bool starts_line;
  union {
    int64_t integer;
    double real;
    String text; /* of a text literal with its escapes read, in the arena */
  };
} Token;

/* The first token at or after the offset. After a failure it is TOKEN_END. The source's text is
 * NUL-terminated. */
Token token_read(Builder *builder, const Source *source, size_t offset);
/* The spelling of a keyword or of punctuation. */
const char *token_spelling(TokenKind kind);
static inline bool token_is_keyword(TokenKind kind) {
  return kind >= TOKEN_AND && kind <= TOKEN_WITH;
}
static inline size_t span_end(Span span) { return (size_t)span.offset + span.length; }

/* builder_fail at another span. */
#define fail_at(builder, where, ...) (builder_fail(builder_at(builder, where), __VA_ARGS__))
static inline Builder *builder_at(Builder *builder, Span span) {
  if (!builder_failed(builder)) builder->span = span;
  return builder;
}

#endif
