#include "lang/lexer.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static const char *const spellings[TOKEN_KIND_COUNT] = {[TOKEN_AND] = "and",
                                                        [TOKEN_ELSE] = "else",
                                                        [TOKEN_FALSE] = "false",
                                                        [TOKEN_FN] = "fn",
                                                        [TOKEN_FOR] = "for",
                                                        [TOKEN_IF] = "if",
                                                        [TOKEN_IMPORT] = "import",
                                                        [TOKEN_IN] = "in",
                                                        [TOKEN_LET] = "let",
                                                        [TOKEN_NOT] = "not",
                                                        [TOKEN_OR] = "or",
                                                        [TOKEN_PUB] = "pub",
                                                        [TOKEN_TRUE] = "true",
                                                        [TOKEN_WHILE] = "while",
                                                        [TOKEN_WITH] = "with",
                                                        [TOKEN_ARROW] = "->",
                                                        [TOKEN_SPREAD] = "..",
                                                        [TOKEN_POWER] = "**",
                                                        [TOKEN_FLOOR_DIVIDE] = "//",
                                                        [TOKEN_EQUAL] = "==",
                                                        [TOKEN_NOT_EQUAL] = "!=",
                                                        [TOKEN_LESS_EQUAL] = "<=",
                                                        [TOKEN_GREATER_EQUAL] = ">=",
                                                        [TOKEN_LESS] = "<",
                                                        [TOKEN_GREATER] = ">",
                                                        [TOKEN_PLUS] = "+",
                                                        [TOKEN_MINUS] = "-",
                                                        [TOKEN_STAR] = "*",
                                                        [TOKEN_SLASH] = "/",
                                                        [TOKEN_PERCENT] = "%",
                                                        [TOKEN_ASSIGN] = "=",
                                                        [TOKEN_DOT] = ".",
                                                        [TOKEN_COMMA] = ",",
                                                        [TOKEN_COLON] = ":",
                                                        [TOKEN_SEMICOLON] = ";",
                                                        [TOKEN_OPEN_ROUND] = "(",
                                                        [TOKEN_CLOSE_ROUND] = ")",
                                                        [TOKEN_OPEN_SQUARE] = "[",
                                                        [TOKEN_CLOSE_SQUARE] = "]",
                                                        [TOKEN_OPEN_CURLY] = "{",
                                                        [TOKEN_CLOSE_CURLY] = "}"};

/* What word processors and other languages put where Hansa wants something else. */
static const struct {
  const char *bytes, *name, *hint;
} strangers[] = {{"\u201C", "a curly quote", "write text between straight double quotes: \"text\""},
                 {"\u201D", "a curly quote", "write text between straight double quotes: \"text\""},
                 {"\u2018", "a curly quote", "write text between straight double quotes: \"text\""},
                 {"\u2019", "a curly quote", "write text between straight double quotes: \"text\""},
                 {"'", "a single quote", "write text between double quotes: \"text\""},
                 {"\u2212", "a typographic minus sign", "write a plain '-'"},
                 {"\u2013", "an en dash", "write a plain '-'"},
                 {"\u2014", "an em dash", "write a plain '-'"},
                 {"\u00D7", "a multiplication sign", "write '*'"},
                 {"\u200B", "a zero-width space", "delete it"},
                 {"&", "'&'", "write 'and'"},
                 {"|", "'|'", "write 'or'"},
                 {"!", "'!'", "write 'not'"},
                 {"^", "'^'", "write '**' for a power"},
                 {"@", "'@'", "'@' belongs in types; write matmul(x, y) for a matrix product"},
                 {"?", "'?'", "'?' belongs in types; in a shape, write -1"}};

static const char no_break_space[] = "\u00A0";

const char *token_spelling(TokenKind kind) { return spellings[kind]; }

static bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}
static bool is_line_end(char c) { return c == '\n' || c == '\r'; }
static bool starts_with(const char *text, const char *start) {
  return *text == *start && strncmp(text, start, strlen(start)) == 0;
}

static size_t count_digits(const char *text) { return strspn(text, "0123456789"); }

static size_t count_word(const char *text) {
  size_t length = 0;
  while (is_letter(text[length]) || is_digit(text[length])) length++;
  return length;
}

static size_t skip_blanks(const Source *source, size_t at, bool *starts_line) {
  for (const char *text = source->text;;) {
    *starts_line |= is_line_end(text[at]);
    if (text[at] == '#') {
      at += strcspn(text + at, "\r\n");
    } else if (starts_with(text + at, no_break_space)) {
      at += strlen(no_break_space);
    } else if (text[at] != '\0' && strchr(" \t\f\r\n", text[at]) != NULL) {
      at++;
    } else {
      return at;
    }
  }
}

static void read_word(Token *token, const char *text) {
  size_t length = count_word(text);
  token->kind = TOKEN_NAME;
  token->span.length = (uint32_t)length;
  for (TokenKind kind = TOKEN_AND; token_is_keyword(kind); kind++)
    if (starts_with(text, spellings[kind]) && strlen(spellings[kind]) == length) token->kind = kind;
}

static void read_float(Builder *builder, Token *token, const char *text) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (plain == (locale_t)0) {
    error_set(builder->error, HANSA_NO_MEMORY, "out of memory");
    return;
  }
  token->real = strtod_l(text, NULL, plain);
  freelocale(plain);
  if (!isinf(token->real)) return;
  fail_at(builder, token->span, "syntax", "this number is too large for a float64");
  builder_hint(builder, "write 'infinity' if that is what you mean");
}

static void read_integer(Builder *builder, Token *token, const char *text) {
  for (size_t i = 0; i < token->span.length; i++) {
    if (!__builtin_mul_overflow(token->integer, 10, &token->integer) &&
        !__builtin_add_overflow(token->integer, text[i] - '0', &token->integer))
      continue;
    fail_at(builder, token->span, "syntax", "this number is too large for an int64");
    builder_hint(builder, "add '.0' to make it a float");
    return;
  }
}

/* number = digits ["." digits] [("e" | "E") ["+" | "-"] digits], with digits on some side of "." */
static void read_number(Builder *builder, Token *token, const char *text) {
  size_t whole = count_digits(text), length = whole;
  if (text[length] == '.' && text[length + 1] != '.') length += 1 + count_digits(text + length + 1);
  if (text[length] == 'e' || text[length] == 'E') {
    size_t digits = length + 1 + (text[length + 1] == '+' || text[length + 1] == '-');
    if (is_digit(text[digits])) length = digits + count_digits(text + digits);
  }
  token->kind = length == whole ? TOKEN_INTEGER : TOKEN_FLOAT;
  token->span.length = (uint32_t)(length + count_word(text + length));
  if (token->span.length > length) {
    fail_at(builder, token->span, "syntax", "this is not a number");
    builder_hint(builder,
                 "numbers look like 12, 0.5 or 1e-3, and a name cannot start with a digit");
  } else if (token->kind == TOKEN_FLOAT) {
    read_float(builder, token, text);
  } else {
    read_integer(builder, token, text);
  }
}

static void read_escapes(Builder *builder, Token *token, const char *text) {
  static const char written[] = "nrt\"\\", meant[] = "\n\r\t\"\\";
  char *bytes = builder_allocate(builder, token->span.length, 1);
  if (bytes == NULL) return;
  size_t count = 0;
  for (uint32_t at = 1; at + 1 < token->span.length; at++) {
    bytes[count++] = text[at];
    if (text[at] != '\\') continue;
    const char *escape = strchr(written, text[++at]);
    if (escape == NULL) {
      Span span = {token->span.source, token->span.offset + at - 1, 2};
      fail_at(builder, span, "syntax", "this is not an escape");
      builder_hint(builder, "the escapes are \\n, \\r, \\t, \\\" and \\\\");
      return;
    }
    bytes[count - 1] = meant[escape - written];
  }
  token->text = (String){bytes, count};
}

static void read_text(Builder *builder, Token *token, const char *text) {
  size_t at = 1;
  bool curly = false;
  for (bool escaped = false; text[at] != '\0' && !is_line_end(text[at]); at++) {
    if (text[at] == '"' && !escaped) break;
    escaped = text[at] == '\\' && !escaped;
    curly |= starts_with(text + at, "\u201D");
  }
  if (text[at] != '"') {
    fail_at(builder, token->span, "unclosed", "this text is never closed");
    builder_hint(builder, "end it with a straight '\"' on the same line%s",
                 curly ? ", not with a curly quote" : "");
    return;
  }
  token->kind = TOKEN_TEXT;
  token->span.length = (uint32_t)at + 1;
  read_escapes(builder, token, text);
}

static void refuse_character(Builder *builder, Span span, const char *text) {
  for (size_t i = 0; i < COUNT_OF(strangers); i++) {
    if (!starts_with(text, strangers[i].bytes)) continue;
    span.length = (uint32_t)strlen(strangers[i].bytes);
    fail_at(builder, span, "character", "%s cannot stand here", strangers[i].name);
    builder_hint(builder, "%s", strangers[i].hint);
    return;
  }
  if (*text > ' ' && *text <= '~') {
    fail_at(builder, span, "character", "'%c' has no meaning in Hansa", *text);
  } else {
    fail_at(builder, span, "character", "this character (first byte 0x%02X) is not plain ASCII",
            (unsigned char)*text);
  }
  builder_hint(builder, "names are made of ASCII letters, digits and '_'; comments start with '#'");
}

static void read_punctuation(Builder *builder, Token *token, const char *text) {
  for (TokenKind kind = TOKEN_ARROW; kind < TOKEN_KIND_COUNT; kind++) {
    if (!starts_with(text, spellings[kind])) continue;
    token->kind = kind;
    token->span.length = (uint32_t)strlen(spellings[kind]);
    return;
  }
  refuse_character(builder, token->span, text);
}

Token token_read(Builder *builder, const Source *source, size_t offset) {
  Token token = {0};
  offset = skip_blanks(source, offset, &token.starts_line);
  token.span = (Span){source, (uint32_t)offset, offset < source->length};
  if (offset >= source->length || builder_failed(builder)) return token;
  const char *text = source->text + offset;
  if (is_letter(*text)) {
    read_word(&token, text);
  } else if (is_digit(*text) || (*text == '.' && is_digit(text[1]))) {
    read_number(builder, &token, text);
  } else if (*text == '"') {
    read_text(builder, &token, text);
  } else {
    read_punctuation(builder, &token, text);
  }
  if (builder_failed(builder)) token.kind = TOKEN_END;
  return token;
}
