#include "convert/variables/value_labels.h"

#include <math.h>
#include <strings.h>

#include "convert/spell.h"

static bool says_no_answer(const char *label) {
  static const char *const parts[] = {
      "refus",          "declin",       "missing",         "unknown",       "don't know",
      "dont know",      "not know",     "don\u2019t know", "no answer",     "not answer",
      "not applicable", "inapplicable", "not available",   "not asked",     "not stated",
      "not reported",   "not recorded", "not ascertained", "not specified", "not measured",
      "not done",       "no response",  "no data",         "prefer not",    "skip"};
  static const char *const wholes[] = {"NA", "N/A", "NAP", "IAP", "DK"};
  for (size_t i = 0; i < COUNT_OF(wholes); i++)
    if (strcasecmp(label, wholes[i]) == 0) return true;
  /* "None missing", of teeth, and "never skip", of meals, are answers. */
  if (strcasestr(label, "none") != NULL || strcasestr(label, "never") != NULL) return false;
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    if (strcasestr(label, parts[i]) != NULL) return true;
  return false;
}

/* Such as 99, 998, 9997, 888 or 77. */
static bool is_usual_code(double number) {
  CellText cell;
  const char *digits = spell_number(&cell, number, false);
  size_t length = strlen(digits), same = strspn(digits, (char[]){*digits, '\0'});
  if (length < 2) return false;
  return (*digits == '9' && same + 1 == length && digits[same] >= '5') ||
         (*digits >= '7' && *digits <= '9' && same == length);
}

bool label_set_add(LabelSet *set, readstat_value_t value, const char *label, Arena *arena,
                   Error *error) {
  ValueLabel *added = arena_allocate(arena, 1, sizeof *added, error);
  if (added == NULL) return false;
  bool is_string = readstat_value_type_class(value) == READSTAT_TYPE_CLASS_STRING;
  /* Adding 0 turns -0 into 0. */
  *added = (ValueLabel){value, is_string ? NAN : readstat_double_value(value) + 0.0, label,
                        says_no_answer(label), set->first};
  /* Stata's .a to .z come with the large numbers that stand for them. */
  if (!is_string && (isnan(added->number) || readstat_value_is_tagged_missing(value))) return true;
  set->first = added;
  if (!added->says_no_answer && !is_usual_code(added->number))
    set->top = fmax(set->top, added->number);
  const char *string = value.v.string_value;
  return is_string
             ? map_put_bytes(&set->by_value, string, strlen(string), added, error)
             : map_put_bytes(&set->by_value, &added->number, sizeof added->number, added, error);
}

const ValueLabel *label_of_number(const LabelSet *set, double number) {
  return map_get_bytes(&set->by_value, &(double){number + 0.0}, sizeof number);
}

const ValueLabel *label_of_string(const LabelSet *set, const char *string) {
  return map_get_bytes(&set->by_value, string, strlen(string));
}

LabelUse label_use_start(const LabelSet *set, readstat_variable_t *variable) {
  LabelUse use = {.first_answer = INFINITY, .last_answer = -INFINITY};
  for (const ValueLabel *label = set->first; label != NULL; label = label->next) {
    if (isnan(label->number) || readstat_value_is_missing(label->value, variable)) continue;
    use.labels++;
    if (label->says_no_answer) continue;
    use.answers++;
    use.first_answer = fmin(use.first_answer, label->number);
    use.last_answer = fmax(use.last_answer, label->number);
  }
  return use;
}

/* Those of a scale with labels at its ends and its middle do not, nor those of ages with one for
 * "90 or older". Those of "accepted" and "refused" do. */
static bool labels_cover_values(const LabelUse *use) {
  if (use->unlabelled.count == 0) return use->labels >= 2;
  return use->answers >= (use->has_steps ? 4 : 2) * use->unlabelled.count;
}

bool label_use_is_categories(const LabelUse *use) {
  return use->has_answer && labels_cover_values(use);
}

bool label_use_add(LabelUse *use, const LabelSet *set, double number, Arena *arena, Error *error) {
  const ValueLabel *label = label_of_number(set, number);
  use->has_answer |= label != NULL && !label->says_no_answer;
  if (label != NULL) return true;
  use->has_steps |= number > use->first_answer && number < use->last_answer;
  if (!labels_cover_values(use) || map_get_bytes(&use->unlabelled, &number, sizeof number) != NULL)
    return true;
  double *kept = arena_copy(arena, &number, 1, sizeof number, error);
  return kept != NULL && map_put_bytes(&use->unlabelled, kept, sizeof number, kept, error);
}

/* A label with a digit, as in "99 or more", is of a real value. So is one below zero on a scale
 * whose ends both have labels, as from -3 to 3. */
bool label_marks_missing(const LabelSet *set, const ValueLabel *label) {
  if (label->says_no_answer) return true;
  if (strpbrk(label->text, "0123456789") != NULL) return false;
  if (label->number >= 0) return is_usual_code(label->number);
  return -label->number > set->top || label_of_number(set, -set->top) == NULL;
}
