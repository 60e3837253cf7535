/* What the parts of the parser share. After a failure the token is TOKEN_END, which ends each loop,
 * and results are NULL or incomplete. */
#ifndef HANSA_LANG_PARSER_H
#define HANSA_LANG_PARSER_H

#include "lang/workspace.h"

typedef struct {
  Workspace *workspace;
  Builder *builder;
  const Source *source;
  Token token;     /* the next one */
  size_t consumed; /* where the one before it ends */
  size_t depth;
  Map *placements;     /* the module's */
  const Token *opener; /* the innermost bracket that is open, or NULL */
} Parser;

#define parser_new(parser, Kind) ((Kind *)builder_allocate((parser)->builder, 1, sizeof(Kind)))

static inline bool parser_at(const Parser *parser, TokenKind kind) {
  return (builder_failed(parser->builder) ? TOKEN_END : parser->token.kind) == kind;
}
void parser_advance(Parser *parser);
bool parser_accept(Parser *parser, TokenKind kind);
/* Whether the next token is a name that has that spelling. */
bool parser_at_word(const Parser *parser, const char *word);
TokenKind parser_peek(const Parser *parser);
/* From the start of that span to the end of the last token. */
Span parser_span_from(const Parser *parser, Span start);
/* Reports that the next token is not what was wanted. The hint may be NULL. Gives NULL. */
void *parser_refuse(Parser *parser, const char *wanted, const char *hint);
bool parser_expect(Parser *parser, TokenKind kind, const char *hint);
const char *parser_name(Parser *parser, const char *wanted);
/* Counts a level of nesting, which the caller takes off `depth` again unless this fails. */
bool parser_enter(Parser *parser);
/* Refuses a second statement on the same line. */
void parser_end_statement(Parser *parser);

/* A bracketed list: `for (brackets_open(...); brackets_next(...);) parse one item`. */
typedef struct {
  Token opener;
  const Token *outer;
  size_t count;
  bool has_comma;
} Brackets;

void brackets_open(Parser *parser, Brackets *brackets, TokenKind opener);
/* Reads the comma before an item, or else the closing bracket. */
bool brackets_next(Parser *parser, Brackets *brackets);
void brackets_close(Parser *parser, Brackets *brackets);

Expression *expression_create(Parser *parser, ExpressionKind kind, Span span);
Expression *parse_expression(Parser *parser);
Expression *parse_block(Parser *parser);
Expression *parse_if(Parser *parser);
Expression *parse_for(Parser *parser);
Expression *parse_while(Parser *parser);
/* What follows `fn` and the name, if there is one. */
Expression *parse_function(Parser *parser, const char *name, Span span);

#endif
