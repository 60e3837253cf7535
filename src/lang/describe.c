/* Terms in words, for messages. */
#include <inttypes.h>
#include <locale.h>
#include <string.h>

#include "lang/workspace.h"
#include "types/notation.h"

enum { SHOWN_BYTES = 160 };

static void print_float(double real, Text *text) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), previous = uselocale(plain);
  size_t start = text->count;
  text_add(text, "%.15g", real);
  uselocale(previous);
  if (plain != (locale_t)0) freelocale(plain);
  if (!text->failed && strpbrk(text->items + start, ".en") == NULL) text_add(text, ".0");
}

static void print_items(const Term *term, Text *text, size_t end) {
  text_add(text, term->kind == TERM_LIST ? "[" : "(");
  size_t i = 0;
  for (; i < term->count && text->count < end; i++) {
    if (i > 0) text_add(text, ", ");
    if (name_at(term->names, i) != NULL) text_add(text, "%s = ", term->names[i]);
    if (term_has_items(term->items[i]))
      print_items(term->items[i], text, end);
    else
      term_print(term->items[i], text);
  }
  text_add(text, "%s%s", i < term->count ? " ..." : "", term->kind == TERM_LIST ? "]" : ")");
}

void term_print(const Term *term, Text *text) {
  switch (term->kind) {
  case TERM_INTEGER: text_add(text, "%" PRId64, term->integer); break;
  case TERM_FLOAT: print_float(term->real, text); break;
  case TERM_BOOL: text_add(text, term->truth ? "true" : "false"); break;
  case TERM_TEXT: text_add(text, "\"%.*s\"", SHOWN_BYTES, term->text); break;
  case TERM_DTYPE: text_add(text, "%s", dtype_name(term->dtype)); break;
  case TERM_PLACEMENT: text_add(text, "%s", term->placement->name); break;
  case TERM_STRUCT:
  case TERM_LIST: print_items(term, text, text->count + SHOWN_BYTES); break;
  case TERM_NODE: text_add(text, "%s", type_label(term->node->type).text); break;
  case TERM_FUNCTION: text_add(text, "%s", function_name(term->function)); break;
  case TERM_MODULE: text_add(text, "%s", term->module->name); break;
  }
}

const char *keep_text(Workspace *workspace, Text *text) {
  Builder *builder = workspace->builder;
  if (text->failed && !builder_failed(builder))
    error_set(builder->error, HANSA_NO_MEMORY, "out of memory");
  const char *kept = copy_text(workspace, text->items, text->count);
  memory_free(text->items);
  *text = (Text){0};
  return kept != NULL ? kept : "";
}

const char *describe(Workspace *workspace, const Term *term) {
  static const char *const kinds[] = {
      [TERM_INTEGER] = "the integer",  [TERM_FLOAT] = "the float",
      [TERM_BOOL] = "the bool",        [TERM_TEXT] = "the text",
      [TERM_DTYPE] = "the dtype",      [TERM_PLACEMENT] = "the placement",
      [TERM_STRUCT] = "the struct",    [TERM_LIST] = "the list",
      [TERM_NODE] = "a value of type", [TERM_FUNCTION] = "the function",
      [TERM_MODULE] = "the module"};
  if (workspace_failed(workspace)) return "";
  if (term->kind == TERM_FUNCTION && term->function->name == NULL) return "a function";
  Text text = {0};
  text_add(&text, "%s ", kinds[term->kind]);
  term_print(term, &text);
  return keep_text(workspace, &text);
}

void *fail_limit(Builder *builder, const char *what, size_t limit, const char *hint) {
  builder_fail(builder, "limit", "%s is past the limit of %zu", what, limit);
  return builder_hint(builder, "%s", hint);
}

void choices_offer(Choices *choices, const char *name) {
  if (name == NULL) return;
  suggestion_offer(&choices->suggestion, name);
  if (choices->list.count >= (size_t)2 * SHOWN_BYTES) return;
  text_add(&choices->list, "%s%s", choices->list.count > 0 ? ", " : "", name);
  if (choices->list.count >= (size_t)2 * SHOWN_BYTES) text_add(&choices->list, " ...");
}

void *choices_hint(Builder *builder, Choices *choices, const char *plural) {
  if (choices->suggestion.best != NULL)
    builder_hint(builder, "did you mean '%s'?", choices->suggestion.best);
  else if (choices->list.items != NULL)
    builder_hint(builder, "the %s are: %s", plural, choices->list.items);
  else
    builder_hint(builder, "there are no %s", plural);
  memory_free(choices->list.items);
  return NULL;
}
