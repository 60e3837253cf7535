#include "data/table/convention.h"

#include <math.h>
#include <string.h>
#include <strings.h>

Convention convention_usual(Wanted wanted) {
  return (Convention){wanted, wanted == WANTS_ANY || wanted == WANTS_NUMBERS,
                      wanted == WANTS_ANY || wanted == WANTS_DATES,
                      .word_markers = wanted == WANTS_WORDS ? MARKER_CAPITALISED : 0};
}

unsigned marker_bit(const char *text) {
  if (strcmp(text, "Na") == 0 || strcmp(text, "Nan") == 0 || strcmp(text, "Null") == 0)
    return MARKER_CAPITALISED;
  return strcasecmp(text, "NA") == 0 ? MARKER_NA : strcmp(text, "-") == 0 ? MARKER_DASH : 0;
}

void evidence_add_word(Evidence *evidence, const char *word) {
  evidence->words++;
  const char *pluses = word + (*word >= '1' && *word <= '4');
  evidence->has_plus |= *pluses == '+' && pluses[strspn(pluses, "+")] == '\0';
  evidence->has_potassium |= (word[0] | 0x20) == 'k' && word[1] == '\0';
  evidence->has_chloride |= (word[0] | 0x20) == 'c' && strcasecmp(word, "cl") == 0;
  place_codes_add_word(&evidence->places, word);
  evidence->initials += is_ascii_letter(word[0]) && is_ascii_letter(word[1]) && word[2] == '\0' &&
                        strcasecmp(word, "no") != 0;
}

/* No program writes both 250.0 and 250.00 for one number. */
void evidence_add_zeros(Evidence *evidence, size_t length, const char *path) {
  evidence->needs_every_digit |= evidence->zeros_path == path && evidence->zeros_length != length;
  evidence->zeros_length = length;
  evidence->zeros_path = path;
}

bool evidence_note_numeral(Evidence *evidence, const char *text, double value, const char *path) {
  if (evidence->noted_count > NOTED_NUMERALS) return false;
  const char *mark = strpbrk(text, ".,");
  size_t decimals = mark != NULL ? strlen(mark) : 0, place = 0;
  while (place < evidence->noted_count && evidence->noted[place].value != value) place++;
  bool is_new = place == evidence->noted_count;
  if (is_new && evidence->noted_count++ == NOTED_NUMERALS) return false;
  bool is_twin = evidence->noted[place].path == path &&
                 evidence->noted[place].decimals != decimals &&
                 (value != trunc(value) || (decimals > 0 && evidence->noted[place].decimals > 0));
  evidence->renotings += !is_new && evidence->noted[place].decimals != decimals;
  evidence->noted[place].value = value;
  evidence->noted[place].decimals = decimals;
  evidence->noted[place].path = path;
  return is_twin;
}

/* One odd cell among many different numbers is a slip, and not a system of codes. */
static const char *find_code(const Evidence *evidence) {
  if (evidence->noted_count > NOTED_NUMERALS)
    return 100 * evidence->codes >= evidence->numerals ? evidence->code.text : NULL;
  return evidence->code.text != NULL ? evidence->code.text : evidence->twin.text;
}

/* Such as 1, 2 and "more", or a few doses. Many numbers beside one word are numbers with gaps. */
static bool numerals_are_levels(const Evidence *evidence, size_t word_levels) {
  bool are_few = evidence->noted_count <= FEW_LEVELS;
  return (evidence->has_measures && are_few) || (evidence->words >= evidence->numerals &&
                                                 (are_few || evidence->noted_count <= word_levels));
}

static bool settle_kind(Convention *convention, const Evidence *evidence, size_t word_levels) {
  if (convention->wanted != WANTS_ANY) return false;
  bool has_changed = false;
  if (convention->reads_dates && evidence->dates > 0 &&
      evidence->dates <= evidence->words + evidence->numerals)
    convention->reads_dates = false, has_changed = true;
  if (!convention->reads_numbers || evidence->numerals == 0) return has_changed;
  if (convention->reads_dates && evidence->dates > 0)
    return convention->reads_numbers = false, true;
  bool are_levels = numerals_are_levels(evidence, word_levels);
  convention->reason = are_levels ? NULL : find_code(evidence);
  convention->reads_numbers = !are_levels && convention->reason == NULL;
  return has_changed || !convention->reads_numbers;
}

/* R writes NA for every gap, so it takes a system of codes that has NA to make it a word. */
static bool shows_na(const Convention *convention, const Evidence *evidence) {
  if (convention->has_loose_na) return 3 * evidence->initials > evidence->words;
  return (evidence->has_potassium && evidence->has_chloride) ||
         place_codes_are_shown(&evidence->places);
}

unsigned convention_shown_markers(const Convention *convention, const Evidence *evidence) {
  bool holds_words =
      convention->wanted == WANTS_WORDS ||
      (convention->wanted == WANTS_ANY && evidence->words >= evidence->numerals + evidence->dates);
  if (!holds_words) return 0;
  if (convention->has_fixed_markers) return MARKER_CAPITALISED;
  return MARKER_CAPITALISED | (evidence->has_plus ? MARKER_DASH : 0) |
         (shows_na(convention, evidence) ? MARKER_NA : 0);
}

static bool settle_markers(Convention *convention, const Evidence *evidence) {
  unsigned before = convention->word_markers,
           shown = convention_shown_markers(convention, evidence);
  for (unsigned bit = 1; bit <= MARKER_DASH; bit *= 2)
    if (evidence->markers[bit] > 0) convention->word_markers |= shown & bit;
  return convention->word_markers != before;
}

static bool shows(const Evidence *evidence, DateOrder order) {
  return evidence->orders[order].text != NULL;
}

static bool settle_order(Convention *convention, const Evidence *evidence) {
  if (convention->has_fixed_order ||
      shows(evidence, ORDER_DAY_FIRST) == shows(evidence, ORDER_MONTH_FIRST))
    return false;
  bool was_month_first = convention->order == ORDER_MONTH_FIRST;
  convention->order = shows(evidence, ORDER_DAY_FIRST) ? ORDER_DAY_FIRST : ORDER_MONTH_FIRST;
  convention->has_fixed_order = true;
  return shows(evidence, ORDER_UNKNOWN) && was_month_first != shows(evidence, ORDER_MONTH_FIRST);
}

bool convention_settle(Convention *convention, const Evidence *evidence, size_t word_levels) {
  bool has_changed = settle_kind(convention, evidence, word_levels);
  has_changed |= settle_markers(convention, evidence);
  has_changed |= settle_order(convention, evidence);
  if (convention->keeps_zeros || evidence->zeros_length == 0 || !evidence->needs_every_digit)
    return has_changed;
  return convention->keeps_zeros = true;
}

bool convention_lacks_order(const Convention *convention, const Evidence *evidence) {
  if (!shows(evidence, ORDER_UNKNOWN)) return false;
  DateOrder other = convention->order == ORDER_DAY_FIRST ? ORDER_MONTH_FIRST : ORDER_DAY_FIRST;
  return convention->order == ORDER_UNKNOWN || shows(evidence, other);
}
