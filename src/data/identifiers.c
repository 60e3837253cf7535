#include "data/identifiers.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "data/cells/unicode.h"
#include "data/split/groups.h"
#include "kernels/sort.h"

/* A value must have this many rows to show what stays the same within it. */
enum { REPEATED = 3 };

/* ---- What names say. Each list is of folded words, between spaces. ---- */

static const char people[] = " who whom name initials alias pseudonym nickname patient participant "
                             "person individual respondent volunteer mrn ssn ";
/* What a person has only one of. */
static const char traits[] = " sex gender male female ismale isfemale age ageyears baselineage "
                             "ageatbaseline dob born birthdate dateofbirth birthyear yearofbirth "
                             "race ethnicity height heightcm bloodgroup bloodtype ";
static const char occasions[] = " visit day week month year wave period session occasion time date "
                                "hour trial round cycle quarter trend ";
static const char categories[] =
    " site centre center clinic hospital ward unit department practice facility school class "
    "region state county country city town district province area nation language group grp arm "
    "treatment drug medic dose diagnos icd cpt drg procedure condition disease symptom test type "
    "kind categor level grade stage occupation job industry education product brand model species "
    "breed score weight bmi income price cost location village institution provider item question "
    "stratum replicate ";

/* With `anywhere`, a word may be only a part of the name. */
static bool is_among(const char *name, const char *words, bool anywhere) {
  size_t whole = strlen(name);
  for (size_t length; *++words != '\0'; words += length) {
    length = strcspn(words, " ");
    if ((anywhere || length == whole) && memmem(name, whole, words, length) != NULL) return true;
  }
  return false;
}

static bool ends_like_an_id(const char *name) {
  static const char *const endings[] = {"#",      "no",   "nr",  "nbr", "num",
                                        "number", "code", "key", "id",  "name"};
  for (size_t i = 0, length = strlen(name); i < COUNT_OF(endings); i++)
    if (length >= strlen(endings[i]) && strcmp(name + length - strlen(endings[i]), endings[i]) == 0)
      return true;
  return false;
}

/* ---- The column ---- */

typedef struct {
  const IdentifierSearch *search;
  const TableColumn *column;
  size_t slot;
  Arena arena;
  const char *name; /* folded */
  Names values;     /* in order; none if they are fractions, or too many to list */
  Groups rows;      /* for each value, and last those that have none */
  size_t filled;    /* rows that have a value */
  size_t runs;      /* of one value, down the file */
} Suspect;

static Cell cell_at(const Suspect *suspect, size_t row, size_t slot) {
  const Table *table = suspect->search->table;
  return table->cells.items[row * table->stored.count + slot];
}

static bool has_words(const Suspect *suspect) { return suspect->column->stored.word_count > 0; }

/* Gives each row its value's code, or NO_LEVEL. Leaves no values if a number is not whole. */
static bool code_rows(const Suspect *suspect, Levels *values, uint32_t *codes, Error *error) {
  const Levels *words = &suspect->column->stored.words;
  for (size_t i = 0; i < words->texts.count; i++)
    if (!levels_add(values, words->texts.items[i], strlen(words->texts.items[i]), codes, error))
      return false;
  for (size_t row = 0; row < suspect->search->row_count; row++) {
    Cell cell = cell_at(suspect, row, suspect->slot);
    codes[row] =
        !cell_is_number(cell) && cell_word(cell) < words->texts.count ? cell_word(cell) : NO_LEVEL;
    if (!cell_is_number(cell)) continue;
    if (cell.number != floorf(cell.number)) return levels_destroy(values), true;
    if (!levels_add_number(values, cell.number + suspect->column->about.origin, &codes[row], error))
      return false;
  }
  return true;
}

static bool group_rows(Suspect *suspect, Error *error) {
  size_t count = suspect->search->row_count;
  Levels values = {.arena = &suspect->arena};
  uint32_t *codes = arena_allocate(&suspect->arena, count + 1, sizeof *codes, error),
           *places =
               codes != NULL && code_rows(suspect, &values, codes, error)
                   ? arena_allocate(&suspect->arena, values.texts.count, sizeof *places, error)
                   : NULL;
  for (size_t i = 0; places != NULL && i < values.texts.count; i++) places[i] = 1;
  bool ok = places != NULL &&
            levels_sort(&values, places, &suspect->values.items, &suspect->values.count, error);
  levels_destroy(&values);
  if (!ok || suspect->values.count == 0) return ok;
  for (size_t row = 0; row < count; row++) {
    bool is_filled = codes[row] != NO_LEVEL;
    codes[row] = is_filled ? places[codes[row]] : (uint32_t)suspect->values.count;
    suspect->filled += is_filled;
    suspect->runs += is_filled && (row == 0 || codes[row] != codes[row - 1]);
  }
  return group_positions(codes, count, suspect->values.count + 1, true, &suspect->arena,
                         &suspect->rows, error);
}

static size_t count_values_with(const Suspect *suspect, size_t least_rows) {
  size_t count = 0;
  for (size_t i = 0; i < suspect->values.count; i++)
    count += suspect->rows.ranges[i].count >= least_rows;
  return count;
}

/* ---- Numbers that each row has to itself ---- */

/* Serial numbers are whole, large and nearly all different, and are in order, or close together,
 * or long and of one length. Very long ones are equal as float32, though they differ. */
static bool are_serial(float *numbers, size_t count) {
  bool ascend = true;
  for (size_t i = 0; i < count; i++) {
    if (numbers[i] < 1000 || numbers[i] != floorf(numbers[i])) return false;
    ascend &= i == 0 || numbers[i - 1] <= numbers[i];
  }
  sort_floats(numbers, count);
  size_t distinct = 0;
  for (size_t i = 0; i < count; i++) distinct += i == 0 || numbers[i - 1] != numbers[i];
  if (count < 2) return false;
  double low = numbers[0], high = numbers[count - 1];
  if (low >= 1e5 && floor(log10(low)) == floor(log10(high)))
    return is_long_code(low) || high - low < 10 * (double)count || 2 * distinct > count;
  return 10 * distinct >= 9 * count && (ascend || high - low < 2 * (double)count);
}

static bool holds_serials(Suspect *suspect, bool *answer, Error *error) {
  size_t count = 0, rows = suspect->search->row_count;
  float *numbers = arena_allocate(&suspect->arena, rows, sizeof *numbers, error);
  for (size_t row = 0; numbers != NULL && row < rows; row++) {
    Cell cell = cell_at(suspect, row, suspect->slot);
    if (cell_is_number(cell))
      numbers[count++] = (float)(cell.number + suspect->column->about.origin);
  }
  *answer = numbers != NULL && are_serial(numbers, count);
  return numbers != NULL;
}

/* ---- Names ---- */

/* Such as P07, 4711 or an address, and not a category's 1, 2 or 3. */
static bool is_long_with_digits(const char *value) {
  return strlen(value) > 2 && strpbrk(value, "0123456789@") != NULL;
}

/* With few values, `insurance` is a kind of cover and `subject` a lesson. With two, even `patient`
 * is a yes or no. */
static bool is_named_so(const Suspect *suspect, bool *answer, Error *error) {
  const char *name = suspect->name;
  bool is_listed, is_person = name_is_person(suspect->column->about.name);
  if (!identifying_names_match(suspect->search->names, name, &is_listed, error)) return false;
  bool is_plain =
      is_among(name, people, false) || ((is_listed || is_person) && ends_like_an_id(name));
  size_t count = suspect->values.count, coded = 0;
  for (size_t i = 0; i < count; i++) coded += is_long_with_digits(suspect->values.items[i]);
  if (count == 0)
    *answer = is_listed;
  else if (count > FEW_LEVELS || 2 * coded > count)
    *answer = is_listed || is_plain;
  else
    *answer = count > 2 && (is_plain || (is_listed && is_person && !has_words(suspect)));
  return true;
}

/* ---- Values that look like people's ---- */

/* Such as Anna Smith, or Smith, A. */
static bool is_full_name(const char *text) {
  enum { LONGEST = 30 };
  const char *last = strrchr(text, ' ');
  return last != NULL && strlen(text) <= LONGEST && isupper((unsigned char)text[0]) &&
         isupper((unsigned char)last[1]) && strpbrk(text, "0123456789") == NULL;
}

/* Such as P017 beside P001, or 3fa9c2 beside b07e41. */
static bool is_code_like(const char *text, const char *first) {
  static const char digits[] = "0123456789";
  size_t stem = strcspn(text, digits), length = strlen(text);
  if (stem == length) return false;
  return (stem == strcspn(first, digits) && strncmp(text, first, stem) == 0 &&
          strpbrk(text + stem, " .") == NULL && (stem > 0 || strspn(text, digits) == length)) ||
         (length >= 6 && length == strlen(first) && strpbrk(text, " .") == NULL);
}

static int weigh_words(const Suspect *suspect) {
  size_t names = 0, codes = 0, count = suspect->values.count;
  for (size_t i = 0; i < count; i++) {
    const char *text = suspect->values.items[i];
    names += is_full_name(text) || strchr(text, '@') != NULL;
    codes += is_code_like(text, suspect->values.items[0]);
  }
  return 10 * names >= 9 * count || 10 * codes >= 8 * count ? 2 : 0;
}

/* A measurement fills its range, or is rounded. It does not keep coming back to a few long numbers
 * that lie far apart. Numbers with no gap are a weaker sign. */
static int weigh_numbers(const Suspect *suspect) {
  Names values = suspect->values;
  const StoredCells *stored = &suspect->column->stored;
  double span = stored->high - stored->low + 1;
  if (10 * count_values_with(suspect, REPEATED) < 9 * values.count) return 0;
  if (span == (double)values.count) return 1;
  size_t round = 0;
  for (size_t i = 0; i < values.count; i++)
    round += strchr("05", values.items[i][strlen(values.items[i]) - 1]) != NULL;
  return stored->low >= 1000 && stored->high < 10 * stored->low &&
                 span > 10 * (double)values.count && 2 * round < values.count
             ? 2
             : 0;
}

/* ---- How another column varies within the values ---- */

typedef struct {
  size_t within, between; /* its changes, with the rows in the order of the values */
  size_t rises;           /* among the latter */
  size_t distinct;
} Changes;

/* Stops once it is plain that the column is not constant. `seen` has room for each value. */
static Changes count_changes(const Suspect *suspect, size_t slot, float *seen) {
  Changes changes = {0};
  Cell last = {.bits = CELL_MISSING};
  size_t count = 0, compared = 0, values = suspect->values.count;
  for (size_t value = 0; value < values && 10 * changes.within <= values; value++) {
    RowRange range = suspect->rows.ranges[value];
    for (size_t i = 0, met = 0; range.count >= REPEATED && i < range.count; i++) {
      Cell cell = cell_at(suspect, suspect->rows.order[range.first + i], slot);
      if (cell_is_missing(cell)) continue;
      bool differs = !cell_is_missing(last) && cell.bits != last.bits;
      *(met > 0 ? &changes.within : &changes.between) += differs;
      changes.rises += met == 0 && differs && cell.number > last.number;
      if (met++ == 0) seen[count++] = cell_is_number(cell) ? cell.number : (float)cell_word(cell);
      compared += met > 1;
      last = cell;
    }
  }
  sort_floats(seen, count);
  for (size_t i = 0; i < count; i++) changes.distinct += i == 0 || seen[i - 1] != seen[i];
  if (4 * compared < suspect->filled) changes.between = 0;
  return changes;
}

/* Such as a band of a measurement, or another name for each level. */
static bool is_derived(const Suspect *suspect, Changes changes, const TableColumn *other) {
  if (has_words(suspect)) return changes.distinct >= count_values_with(suspect, REPEATED);
  return other->stored.word_count > 0 || changes.distinct <= FEW_LEVELS
             ? changes.between < changes.distinct
             : changes.rises == 0 || changes.rises == changes.between;
}

/* Whether it tells each value's rows apart, with values that they all draw on, as visits do. */
static bool counts_occasions(Suspect *suspect, size_t slot, bool *answer, Error *error) {
  Levels met = {.arena = &suspect->arena};
  LIST(size_t) holders = {0}; /* of each that was met: the last value to have it */
  bool ok = *answer = true;
  for (size_t value = 0; ok && *answer && value < suspect->values.count; value++) {
    RowRange range = suspect->rows.ranges[value];
    for (size_t i = 0; ok && *answer && i < range.count; i++) {
      Cell cell = cell_at(suspect, suspect->rows.order[range.first + i], slot);
      uint32_t code;
      ok = levels_add(&met, (const char *)&cell, sizeof cell, &code, error) &&
           (code < holders.count || list_push(&holders, SIZE_MAX, error));
      *answer = ok && holders.items[code] != value &&
                holders.count * suspect->values.count <= 3 * suspect->filled;
      if (ok) holders.items[code] = value;
    }
  }
  levels_destroy(&met);
  memory_free(holders.items);
  return ok;
}

typedef struct {
  int traits, others; /* columns that are constant within each value */
  bool has_occasions;
} Company;

static bool study_company(Suspect *suspect, bool is_in_runs, Company *company, Error *error) {
  const Table *table = suspect->search->table;
  float *seen = arena_allocate(&suspect->arena, suspect->values.count, sizeof *seen, error);
  for (size_t slot = 0; seen != NULL && slot < table->stored.count; slot++) {
    if (slot == suspect->slot) continue;
    const TableColumn *other = table->stored.items[slot];
    const char *name = unicode_fold(other->about.name, &suspect->arena, error);
    if (name == NULL) return false;
    Changes changes = count_changes(suspect, slot, seen);
    if (changes.between > 0 && 10 * changes.within <= changes.between) {
      company->traits += is_among(name, traits, false);
      company->others += !is_derived(suspect, changes, other);
    } else if (!company->has_occasions &&
               (is_in_runs || other->about.is_date || is_among(name, occasions, true)) &&
               !counts_occasions(suspect, slot, &company->has_occasions, error)) {
      return false;
    }
  }
  return seen != NULL;
}

/* ---- One value for each person, who has several rows ---- */

/* A ward may have one sex, so a column that is named like a category needs two traits. Few values
 * need more signs than many do. */
static bool holds_people(Suspect *suspect, bool *answer, Error *error) {
  size_t count = suspect->values.count;
  if (count <= 2 || suspect->filled < REPEATED * count ||
      count_values_with(suspect, suspect->search->least_rows) == 0 ||
      is_among(suspect->name, traits, false) || is_among(suspect->name, " birth agegroup ", true))
    return true;
  bool is_in_runs = 4 * suspect->runs <= 5 * count;
  Company company = {0};
  const char *first = unicode_fold(suspect->values.items[0], &suspect->arena, error);
  if (first == NULL || !study_company(suspect, is_in_runs, &company, error)) return false;
  bool is_category = is_among(suspect->name, categories, true) ||
                     is_among(suspect->name, occasions, true) ||
                     (is_long_with_digits(first) && is_among(first, categories, true));
  int signs = (has_words(suspect) ? weigh_words : weigh_numbers)(suspect) + is_in_runs +
              2 * company.traits + (company.others < 2 ? company.others : 2) +
              2 * company.has_occasions;
  *answer = is_category          ? company.traits >= 2 && count > FEW_LEVELS
            : count > FEW_LEVELS ? signs >= 2
                                 : signs >= 5;
  return true;
}

bool column_identifies(const IdentifierSearch *search, size_t slot, bool *answer, Error *error) {
  Suspect suspect = {search, search->table->stored.items[slot], .slot = slot};
  suspect.name = unicode_fold(suspect.column->about.name, &suspect.arena, error);
  bool ok = suspect.name != NULL && holds_serials(&suspect, answer, error) &&
            (*answer || (group_rows(&suspect, error) && is_named_so(&suspect, answer, error) &&
                         (*answer || holds_people(&suspect, answer, error))));
  arena_destroy(&suspect.arena);
  return ok;
}
