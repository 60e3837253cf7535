#include "data/table/faults.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "data/cells/number.h"

enum { RECENT_FAULTS = 20 };

/* Copies the text. A filter reads its column too, and may have met the same. */
static bool add_fault(Faults *faults, Fault fault, Error *error) {
  for (size_t i = faults->items.count, least = i > RECENT_FAULTS ? i - RECENT_FAULTS : 0;
       !faults->is_draft && i-- > least;)
    if (strcmp(faults->items.items[i].text, fault.text) == 0) return true;
  fault.text = arena_copy_text(faults->flags.arena, fault.text, strlen(fault.text), error);
  return fault.text != NULL && list_push(&faults->items, fault, error);
}

bool faults_add(Faults *faults, Sighting cell, const char *column, Error *error, const char *format,
                ...) {
  char text[640];
  int length = snprintf(text, sizeof text, "line %zu has '%.100s' in '%.200s', ", cell.line,
                        cell.text, column);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + length, sizeof text - (size_t)length, format, arguments);
  va_end(arguments);
  return add_fault(faults, (Fault){cell.path, text, column, cell.line}, error);
}

bool faults_add_text(Faults *faults, const char *path, const char *column, Text *text,
                     Error *error) {
  Fault fault = {path, arena_take(faults->flags.arena, text_finish(text, error), error), column, 0};
  return fault.text != NULL && list_push(&faults->items, fault, error);
}

static bool add_cure(Faults *faults, Levels *kind, const char *text, Error *error) {
  uint32_t code;
  return levels_add(kind, text, strlen(text), &code, error) &&
         list_push(
             &faults->cures,
             ((Cure){faults->items.count - 1, kind->texts.items[code], kind == &faults->flags}),
             error);
}

bool faults_add_flag(Faults *faults, const char *name, const char *value, Error *error) {
  Text flag = {0};
  text_add(&flag, "--%s%c", name, *value == '-' ? '=' : ' ');
  text_add_shell_word(&flag, value);
  char *text = text_finish(&flag, error);
  bool ok = text != NULL && add_cure(faults, &faults->flags, text, error);
  memory_free(text);
  return ok;
}

bool faults_add_map(Faults *faults, const char *column, const char *from, const char *to,
                    Error *error) {
  Text map = {0};
  text_add(&map, "%s:%s=%s", column, from, to);
  char *text = text_finish(&map, error);
  bool ok = text != NULL && faults_add_flag(faults, "map", text, error);
  memory_free(text);
  return ok;
}

/* A result below a limit, such as <5, is not missing at random, so the limit stands for it. */
bool faults_add_flag_for_word(Faults *faults, const char *column, const char *word, Error *error) {
  const char *limit = word + strspn(word, "<>= ");
  if (limit == word || !number_parse_formatted(limit, &(double){0}, &(DecimalMark){0}) ||
      strchr(word, '=') != NULL)
    return faults_add_flag(faults, "missing-marker", word, error);
  return faults_add_map(faults, column, word, limit, error);
}

bool faults_add_advice(Faults *faults, const char *advice, Error *error) {
  faults->advice.arena = faults->flags.arena;
  return add_cure(faults, &faults->advice, advice, error);
}

typedef struct {
  size_t line, fault, first_cure;
} Met;

static int compare_met(const void *left, const void *right) {
  const Met *a = left, *b = right;
  if (a->line != b->line) return a->line < b->line ? -1 : 1;
  return (a->fault > b->fault) - (a->fault < b->fault);
}

bool faults_move(Faults *faults, Faults *draft, Error *error) {
  size_t count = draft->items.count;
  if (count == 0) return true;
  Met *order = memory_allocate(count, sizeof *order, error);
  if (order == NULL) return false;
  const Cure *cures = draft->cures.items;
  for (size_t i = 0, cure = 0; i < count; i++) {
    while (cure < draft->cures.count && cures[cure].fault < i) cure++;
    order[i] = (Met){draft->items.items[i].line, i, cure};
  }
  qsort(order, count, sizeof *order, compare_met);
  bool ok = true;
  for (const Met *met = order; ok && met < order + count; met++) {
    ok = add_fault(faults, draft->items.items[met->fault], error);
    for (size_t i = met->first_cure; ok && i < draft->cures.count && cures[i].fault == met->fault;
         i++)
      ok = cures[i].is_flag ? add_cure(faults, &faults->flags, cures[i].text, error)
                            : faults_add_advice(faults, cures[i].text, error);
  }
  memory_free(order);
  faults_clear(draft);
  return ok;
}

/* The flags come last, where they are easy to copy. None is cut short. */
static char *write_cure(const Faults *faults, size_t room, Error *error) {
  static const char lead[] = "; or add these flags: ";
  Text cure = {0};
  text_add(&cure, "correct the table");
  for (size_t i = 0; i < faults->advice.texts.count; i++)
    text_add(&cure, "; or %s", faults->advice.texts.items[i]);
  for (size_t i = 0; i < faults->flags.texts.count; i++) {
    const char *gap = i == 0 ? lead : " ", *flag = faults->flags.texts.items[i];
    if (cure.count + strlen(gap) + strlen(flag) >= room) break;
    text_add(&cure, "%s%s", gap, flag);
  }
  return text_finish(&cure, error);
}

static char *write_list(const Faults *faults, size_t room, Error *error) {
  enum { ENDING_BYTES = 60 };
  const Fault *items = faults->items.items;
  size_t count = faults->items.count, shown = 0;
  Text list = {0};
  if (count == 1)
    return text_add(&list, "'%s': %s", items->path, items->text), text_finish(&list, error);
  text_add(&list, "'%s' has %zu faults:", items->path, count);
  for (; shown < count; shown++) {
    size_t before = list.count;
    text_add(&list, "\n  ");
    if (items[shown].path != items->path) text_add(&list, "'%s': ", items[shown].path);
    text_add(&list, "%s", items[shown].text);
    if (list.failed || list.count + ENDING_BYTES < room) continue;
    list.count = before;
    text_add(&list, "\n  and %zu more, which `hansa data` lists", count - shown);
    break;
  }
  return text_finish(&list, error);
}

bool faults_refuse(const Faults *faults, Error *error) {
  if (faults->items.count == 0) return true;
  char *list = write_list(faults, sizeof error->message, error),
       *cure = list != NULL ? write_cure(faults, sizeof error->hint, error) : NULL;
  if (cure != NULL) {
    error_set(error, HANSA_DATA_ERROR, "%s", list);
    error_set_hint(error, "%s", cure);
  }
  memory_free(list);
  memory_free(cure);
  return false;
}

bool faults_warn(const Faults *faults, const DataOptions *options, Error *error) {
  if (faults->items.count == 0) return true;
  for (size_t i = 0; i < faults->items.count; i++)
    data_warn(options, "'%s': %s", faults->items.items[i].path, faults->items.items[i].text);
  char *cure = write_cure(faults, WARNING_BYTES - 100, error);
  if (cure != NULL) data_warn(options, "training would refuse that, so %s", cure);
  memory_free(cure);
  return cure != NULL;
}

void faults_clear(Faults *faults) {
  memory_free(faults->items.items);
  memory_free(faults->cures.items);
  levels_destroy(&faults->flags);
  levels_destroy(&faults->advice);
  *faults = (Faults){.flags = faults->flags, .is_draft = faults->is_draft};
}
