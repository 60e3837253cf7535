/* Settings, and the text that overrides them. */
#include <math.h>
#include <string.h>

#include "lang/workspace.h"

/* Reads an override with the language's own lexer. Its errors are not reported. */
typedef struct {
  Workspace *workspace;
  Builder lexing;
  Source source;
  Token token;
} Reader;

static bool reader_accept(Reader *reader, TokenKind kind) {
  if (reader->token.kind != kind) return false;
  reader->token = token_read(&reader->lexing, &reader->source, span_end(reader->token.span));
  return true;
}

static const Term *read_number(Reader *reader, bool integer) {
  int sign = reader_accept(reader, TOKEN_MINUS) ? -1 : 1;
  if (sign > 0) reader_accept(reader, TOKEN_PLUS);
  Token token = reader->token;
  const char *rest = reader->source.text + token.span.offset;
  if (reader_accept(reader, TOKEN_INTEGER))
    return integer ? term_integer(reader->workspace, sign * token.integer)
                   : term_float(reader->workspace, sign * (double)token.integer);
  if (reader_accept(reader, TOKEN_FLOAT)) {
    if (!integer) return term_float(reader->workspace, sign * token.real);
    bool whole = token.real == floor(token.real) && token.real <= 0x1p53;
    return whole ? term_integer(reader->workspace, sign * (int64_t)token.real) : NULL;
  }
  bool infinite = !integer && (strcmp(rest, "inf") == 0 || strcmp(rest, "infinity") == 0);
  return infinite && reader_accept(reader, TOKEN_NAME)
             ? term_float(reader->workspace, sign * (double)INFINITY)
             : NULL;
}

/* list = numbers | "[" numbers "]". An empty default takes each number as it is written. */
static const Term *read_list(Reader *reader, const Term *initial) {
  const Term **items = terms_allocate(reader->workspace, reader->source.length / 2 + 1);
  if (items == NULL) return NULL;
  bool integers = initial->count > 0 ? dtype_in(constant_dtype(initial), DTYPES_INTEGER)
                                     : strpbrk(reader->source.text, ".eE") == NULL;
  TokenKind closer = reader_accept(reader, TOKEN_OPEN_SQUARE) ? TOKEN_CLOSE_SQUARE : TOKEN_END;
  size_t count = 0;
  while (reader->token.kind != closer) {
    if ((items[count++] = read_number(reader, integers)) == NULL) return NULL;
    if (!reader_accept(reader, TOKEN_COMMA)) break;
  }
  return reader_accept(reader, closer)
             ? term_collect(reader->workspace, TERM_LIST, items, NULL, count)
             : NULL;
}

/* A value of the default's kind. NULL, with no error, if the text is not one. */
static const Term *read_override(Workspace *workspace, const char *text, const Term *initial) {
  size_t length = strlen(text);
  if (initial->kind == TERM_TEXT) return term_text(workspace, text, length);
  if (initial->kind == TERM_DTYPE) {
    DType dtype = dtype_from_name(text, length);
    return dtype != DTYPE_INVALID ? term_dtype(workspace, dtype) : NULL;
  }
  if (initial->kind == TERM_BOOL) {
    bool truth = strcasecmp(text, "true") == 0;
    return truth || strcasecmp(text, "false") == 0 ? term_bool(workspace, truth) : NULL;
  }
  if (strchr(text, '#') != NULL) return NULL; /* the lexer would skip it as a comment */
  Error error = {0};
  Reader reader = {workspace,
                   {.arena = workspace->builder->arena, .error = &error},
                   .source = {.name = "", .text = text, .length = length}};
  reader.token = token_read(&reader.lexing, &reader.source, 0);
  const Term *value = initial->kind == TERM_LIST
                          ? read_list(&reader, initial)
                          : read_number(&reader, initial->kind == TERM_INTEGER);
  return error.status == HANSA_OK && reader.token.kind == TOKEN_END ? value : NULL;
}

/* What the setting takes, in words. NULL if the default is of no kind that can be typed in. */
static const char *setting_kind(const Term *initial) {
  static const char *const kinds[TERM_MODULE + 1] = {
      [TERM_INTEGER] = "a whole number", [TERM_FLOAT] = "a number",
      [TERM_BOOL] = "true or false",     [TERM_TEXT] = "text",
      [TERM_DTYPE] = "a dtype",          [TERM_LIST] = "numbers with commas between them"};
  for (size_t i = 0; initial->kind == TERM_LIST && i < initial->count; i++)
    if (!term_is_number(initial->items[i])) return NULL;
  return kinds[initial->kind];
}

static bool names_setting(const char *typed, const Module *module, const Declaration *setting) {
  const char *rest = skip_name(typed, module->name);
  rest = skip_name(rest != NULL && *rest == '.' ? rest + 1 : typed, setting->name);
  return rest != NULL && *rest == '\0';
}

/* The fault lies with whoever gave the override, and not with the program. */
static void *blame_usage(Builder *builder) {
  if (builder->error->status == HANSA_PROGRAM_ERROR) builder->error->status = HANSA_USAGE_ERROR;
  return NULL;
}

void workspace_share_settings(Workspace *workspace, const Term *module) {
  if (workspace_failed(workspace)) return;
  workspace->shares_settings =
      module != NULL && module->kind == TERM_MODULE ? module->module : NULL;
}

static const Term *shared_default(const Workspace *workspace, const char *name,
                                  const Term *initial) {
  const Declaration *other =
      workspace->shares_settings != NULL ? module_member(workspace->shares_settings, name) : NULL;
  return other != NULL && other->kind == DECLARATION_SETTING && other->term->kind == initial->kind
             ? other->term
             : initial;
}

const Term *setting_value(Workspace *workspace, const Module *module, const Declaration *setting,
                          const Term *initial) {
  if (workspace_failed(workspace)) return NULL;
  Builder *builder = workspace->builder;
  const char *kind = setting_kind(initial), *text = NULL;
  if (kind == NULL) {
    fail_at(builder, setting->span, "setting", "a setting cannot be %s",
            describe(workspace, initial));
    return builder_hint(
        builder,
        "it is a number, a bool, text, a dtype or a list of numbers; use 'let' for other values");
  }
  for (size_t i = 0; i < workspace->override_count; i++) {
    OverrideUse *use = &workspace->overrides[i];
    if (!names_setting(use->override.name, module, setting)) continue;
    use->used = true;
    text = use->override.value;
  }
  const Term *value = text != NULL ? read_override(workspace, text, initial)
                                   : shared_default(workspace, setting->name, initial);
  if (value != NULL || builder_failed(builder)) return value;
  const char *usual = describe(workspace, initial);
  fail_at(builder, setting->span, "setting", "the setting '%s' takes %s, not '%s'", setting->name,
          kind, text);
  builder_hint(builder, "its default is %s", usual);
  return blame_usage(builder);
}

bool workspace_uses_overrides(const Workspace *workspace) {
  for (size_t i = 0; i < workspace->override_count; i++)
    if (workspace->overrides[i].used) return true;
  return false;
}

bool workspace_check_overrides(Workspace *workspace) {
  if (workspace_failed(workspace)) return false;
  for (size_t i = 0; i < workspace->override_count; i++) {
    const OverrideUse *use = &workspace->overrides[i];
    if (use->used || use->override.optional) continue;
    const char *name = use->override.name, *dot = strchr(name, '.');
    fail_at(workspace->builder, (Span){0}, "setting", "nothing in use has a setting named '%s'",
            name);
    Choices choices = {.suggestion.typed = dot != NULL ? dot + 1 : name};
    for (const Module *module = workspace->modules; module != NULL; module = module->next)
      for (const Declaration *member = module->declarations; member != NULL; member = member->next)
        if (member->kind == DECLARATION_SETTING) choices_offer(&choices, member->name);
    choices_hint(workspace->builder, &choices, "settings");
    blame_usage(workspace->builder);
    return false;
  }
  return true;
}
