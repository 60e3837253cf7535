#include "coordinator/withheld.h"

#include <stdio.h>
#include <string.h>

#include "clients/client_request.h"
#include "data/cells/unicode.h"

bool withheld_add(Query *query, Error *error, const char *format, ...) {
  char sentence[1000];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(sentence, sizeof sentence, format, arguments);
  va_end(arguments);
  /* A column's name may come from a site, and must not drive this terminal. */
  Text shown = {0};
  unicode_show(&shown, sentence, sizeof sentence);
  if (query->withheld == NULL) query->withheld = json_object_new_array();
  return json_attach_built(query->withheld, NULL, &shown, error);
}

bool withheld_add_of_columns(Query *query, Names columns, const char *sentence, Error *error) {
  Listing names = list_names(columns.items, columns.count);
  const char *mark = strchr(sentence, '#');
  return mark == NULL ? withheld_add(query, error, "For %s: %s", names.text, sentence)
                      : withheld_add(query, error, "For %s: %.*s%zu%s", names.text,
                                     (int)(mark - sentence), sentence, query->min_rows, mark + 1);
}

/* A "#" stands for the fewest rows that may be behind an answer. */
static const char *const sentences[OFFERS_TEST] = {
    [WITHHELD_CELLS] =
        "left out groups or values that would rest on fewer than # rows, and enough other rows "
        "that subtraction cannot recover them. The answer is about the rest.",
    [WITHHELD_TAILS] = "had an end of the range close to their outermost # rows, and clipped only "
                       "the mean of those, so the answer is an estimate.",
    [WITHHELD_DETAIL] =
        "sorted their numbers and gave only the mean of each #, so the answer is an estimate.",
    [WITHHELD_LABELS] = "did not train on labels that fewer than # rows have.",
    [WITHHELD_LABEL_VALUES] = "had a label that differs from its commonest value in fewer than # "
                              "rows, and trained on those rows as if they had that value.",
    [WITHHELD_ROWS] = "kept up to # more rows out of training, so that the few which were not used "
                      "cannot be found by subtraction.",
    [WITHHELD_TEST] = "had fewer than # test rows, and gave no score."};

static const char *sentence_for(const Query *query, size_t kind) {
  if (kind != WITHHELD_LABEL_VALUES || flags_values(query->flags, "tokens").count == 0)
    return sentences[kind];
  return "did not train on the tokens at places where fewer than # texts differ from the rest, "
         "such as the ends of the longest texts.";
}

static bool add_sentences(Query *query, const Value *counts, Error *error) {
  for (size_t kind = 0; counts != NULL && kind < COUNT_OF(sentences); kind++) {
    const char *sentence = sentence_for(query, kind), *mark = strchr(sentence, '#');
    if (value_integer(counts, kind) > 0 &&
        !withheld_add(query, error, "%d of the sites %.*s%zu%s", (int)value_integer(counts, kind),
                      (int)(mark - sentence), sentence, query->min_rows, mark + 1))
      return false;
  }
  return counts != NULL;
}

bool withheld_ask(Query *query, bool *is_all, Error *error) {
  const Value *counts = query_withheld(query, WITHHELD_FIRST_COLUMN, error);
  *is_all = counts != NULL && value_integer(counts, WITHHELD_CELLS) > 0 &&
            value_integer(counts, GIVES_ROWS) == 0;
  return *is_all
             ? withheld_add(query, error,
                            "There is no answer, as each site's would rest on fewer than %zu rows: "
                            "those of a group, of a value, or that differ from the usual value.",
                            query->min_rows)
             : add_sentences(query, counts, error);
}

bool withheld_ask_of_training(Query *query, const Dataset *dataset, bool *has_test, Error *error) {
  const Value *counts = query_withheld(query, WITHHELD_FIRST_COLUMN + dataset->column_count, error);
  if (!add_sentences(query, counts, error)) return false;
  *has_test = value_integer(counts, OFFERS_TEST) > 0;
  for (size_t i = 0; i < dataset->column_count; i++) {
    int sites = (int)value_integer(counts, WITHHELD_FIRST_COLUMN + i);
    if (sites > 0 &&
        !withheld_add(query, error,
                      "%d of the sites had values of '%.200s' that fewer than %zu rows have, and "
                      "trained on them as missing or as the commonest value.",
                      sites, dataset->columns[i].name, query->min_rows))
      return false;
  }
  return true;
}

bool withheld_attach(json_object *withheld, json_object *result, Error *error) {
  return withheld == NULL ||
         json_attach(result, "withheld", json_object_get(withheld), error) != NULL;
}
