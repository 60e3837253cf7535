#include "data/table/ids.h"

#include <string.h>
#include <strings.h>

#include "data/cells/unicode.h"

/* Any other id with fewer values than the last may be a ward's or a site's. */
enum { MOST_IDS = 4, MOST_CODES = 100 };

bool name_is_id(const char *name) {
  size_t length = strlen(name);
  if (strcasecmp(name, "id") == 0 || strcasecmp(name, "rownames") == 0) return true;
  if (length < 3 || strcasecmp(name + length - 2, "id") != 0) return false;
  char before = name[length - 3];
  return strchr(" _-.", before) != NULL || (name[length - 2] == 'I' && before >= 'a');
}

/* Matches a name once it is in lower case, with no spaces or underscores. */
static const char identifying_names[] =
    "^(patient|subject|participant|person|record|mrn|ssn|nhs|accession|medicalrecord|passport|"
    "insurance|socialsecurity)-?(#|no|nr|num|number|code|key|id)?$|"
    "^(patient|subject|participant|person|first|last|full|given|family|middle|sur|fore|user)?-?"
    "name$|"
    "^(patient|home|mobile)?-?(e-?mail|(tele)?phone|address)-?(no|number|address)?$|"
    "^(case|encounter|visit|chart)-?(#|id)$|^(case|chart)-?(no|nr|num|number)$|^zip$|^(zip|post|"
    "postal)-?code$";

bool identifying_names_open(IdentifyingNames *names, Error *error) {
  return regcomp(&names->pattern, identifying_names, REG_EXTENDED | REG_NOSUB) == 0 ||
         fail(error, HANSA_NO_MEMORY, "out of memory");
}

void identifying_names_close(IdentifyingNames *names) { regfree(&names->pattern); }

bool identifying_names_match(const IdentifyingNames *names, const char *name, bool *answer,
                             Error *error) {
  Arena scratch = {0};
  const char *folded = unicode_fold(name, &scratch, error);
  *answer = folded != NULL && regexec(&names->pattern, folded, 0, NULL, 0) == 0;
  arena_destroy(&scratch);
  return folded != NULL;
}

bool name_is_person(const char *name) {
  static const char *const people[] = {
      "",        "p",        "pat",         "pt",      "case",       "patient",    "subject",
      "subj",    "usubj",    "participant", "person",  "individual", "respondent", "resident",
      "user",    "customer", "member",      "student", "household",  "family",     "animal",
      "studyid", "mrn",      "ssn",         "nhs"};
  static const char *const endings[] = {"id",  "",       "#",    "no",  "nr",  "nbr",
                                        "num", "number", "code", "key", "name"};
  /* Alone, the first few could be anything, such as a prothrombin time. */
  enum { FIRST_WHOLE_WORD = 5 };
  for (size_t i = 0; i < COUNT_OF(people); i++) {
    size_t length = strlen(people[i]), count = i <= 1 ? 1 : COUNT_OF(endings);
    if (strncasecmp(name, people[i], length) != 0) continue;
    const char *rest = name + length + strspn(name + length, " _-.");
    for (size_t j = 0; j < count && (*rest != '\0' || i >= FIRST_WHOLE_WORD); j++)
      if (strcasecmp(rest, endings[j]) == 0) return true;
  }
  return false;
}

/* Not age_at_diagnosis or diagnoses. */
bool name_is_code(const char *name) {
  static const char *const systems[] = {"diagnosis", "diag", "dx", "icd", "cpt", "drg", "zip"};
  size_t length = strlen(name);
  if (length >= 4 && strcasecmp(name + length - 4, "code") == 0) return true;
  for (size_t i = 0; i < COUNT_OF(systems); i++) {
    length = strlen(systems[i]);
    if (strncasecmp(name, systems[i], length) == 0 &&
        name[length + strspn(name + length, " _-.0123456789")] == '\0')
      return true;
  }
  return false;
}

bool ids_choose(const DataRequest *request, Table *table, Error *error) {
  const DataOptions *options = request->options;
  if (table->ids.count > 0 || request->is_new_data || options->warn == NULL ||
      options->privacy.has_noise)
    return true;
  for (int wants_people = 1; wants_people >= 0; wants_people--)
    for (TableColumn *column = table->columns;
         column < table->columns + table->column_count && table->ids.count < MOST_IDS; column++) {
      bool is_person = name_is_person(column->about.name) && column->about.use != COLUMN_LABEL,
           is_other = !is_person && name_is_id(column->about.name) &&
                      column->about.use != COLUMN_CLIENT && column->about.use != COLUMN_LABEL;
      if ((wants_people ? is_person : is_other) && !list_push(&table->ids, column, error))
        return false;
    }
  return true;
}

uint64_t ids_tag(const char *text) {
  size_t whole = numeral_whole_length(text);
  return text_is_missing(text) ? NO_TAG : hash_bytes(text, whole > 0 ? whole : strlen(text)) | 1;
}

/* A hash table with room to spare. */
typedef struct {
  uint64_t *tags;
  size_t capacity;
} TagTable;

static size_t home_of(const TagTable *table, uint64_t tag) {
  return ((tag * UINT64_C(0x9E3779B97F4A7C15)) >> 32) * table->capacity >> 32;
}

/* Counts the rows whose tags it has or, if it `adds` them, that bring no new one. Nearly every look
 * misses the cache, so a batch of them is fetched at once. */
static size_t count_known(const TagTable *table, const Examples *examples, const Rows *rows,
                          size_t first_row, size_t place, bool adds) {
  enum { BATCH = 32 };
  size_t known = 0;
  for (size_t start = 0; start < rows->count; start += BATCH) {
    size_t count = rows->count - start < BATCH ? rows->count - start : BATCH;
    uint64_t tags[BATCH];
    for (size_t i = 0; i < count; i++) {
      tags[i] = examples_tag(examples, first_row + rows_at(rows, start + i), place);
      __builtin_prefetch(&table->tags[home_of(table, tags[i])]);
    }
    for (size_t i = 0; i < count; i++) {
      size_t at = home_of(table, tags[i]);
      while (table->tags[at] != NO_TAG && table->tags[at] != tags[i])
        at = at + 1 < table->capacity ? at + 1 : 0;
      known += tags[i] == NO_TAG ? adds : table->tags[at] == tags[i];
      if (adds) table->tags[at] = tags[i];
    }
  }
  return known;
}

static bool count_overlap(const Examples *examples, const Dataset *dataset, size_t place,
                          size_t *ids, size_t *shared, Error *error) {
  TagTable trained = {.capacity = dataset->train.count * 3 / 2 + 1};
  if ((trained.tags = memory_allocate_aligned(trained.capacity, sizeof(uint64_t), error)) == NULL)
    return false;
  memset(trained.tags, 0, trained.capacity * sizeof(uint64_t));
  *ids = dataset->train.count - count_known(&trained, examples, &dataset->train, 0, place, true);
  *shared = count_known(&trained, examples, &dataset->test,
                        dataset->has_separate_test ? examples->count : 0, place, false);
  memory_free(trained.tags);
  return true;
}

bool ids_report_overlap(const DataRequest *request, const Table *table, const Examples *examples,
                        const Dataset *dataset, Error *error) {
  for (size_t i = 0;
       request->options->test_group == NULL && dataset->test.count > 0 && i < table->ids.count;
       i++) {
    const Column *column = &table->ids.items[i]->about;
    size_t ids = 0, shared = 0;
    if (!count_overlap(examples, dataset, i, &ids, &shared, error)) return false;
    bool is_person = name_is_person(column->name)
                         ? column->use != COLUMN_CATEGORY || ids > FEW_LEVELS
                         : ids > MOST_CODES;
    if (shared == 0 || !is_person) continue;
    Text flag = {0};
    text_add_shell_word(&flag, column->name);
    data_warn(
        request->options,
        "%zu of the %zu test rows have a '%s' that training rows have too, so the scores will "
        "be better than for new people; %s --test-group %s",
        shared, dataset->test.count, column->name,
        dataset->has_separate_test ? "in place of --test, use" : "add",
        flag.failed ? "COLUMN" : flag.items);
    memory_free(flag.items);
    break;
  }
  return true;
}
