#include "coordinator/remarks.h"

#include <string.h>

#include "data/levels.h"

/* A "#" stands for the fewest rows that may be behind an answer. */
static const char *const sentences[REMARK_HELD_OUT] = {
    [REMARK_SMOOTHED] = "gave only the mean prediction of each # rows of a class, so the AUC and "
                        "the calibration are close estimates.",
    [REMARK_ESTIMATED] = "estimated every score from those means, since an exact one would show "
                         "fewer than # rows, such as the few that the model gets wrong.",
    [REMARK_SET_APART] = "gave no score, since it would rest on fewer than # rows whose "
                         "predictions or errors stand apart from the rest.",
    [REMARK_NOT_RANKED] =
        "gave no AUC and no calibration, which would show their rows' own weights or shares.",
    [REMARK_FEW_ROWS] = "gave no score, having fewer than # rows to score, or a filter that "
                        "leaves out so few.",
    [REMARK_FEW_EVENTS] =
        "gave no score, having a class or an outcome in fewer than # of the rows to score.",

    [REMARK_RARE_CLASSES] =
        "left out classes that the model lacks, or that fewer than # of the rows have.",
    [REMARK_MORE_ROWS] = "left out up to # more rows, so that the few which were not scored cannot "
                         "be found by subtraction.",
    [REMARK_POOLED_LABELS] = "had a label that differs from its commonest value in fewer than # "
                             "rows, and scored those rows as if they had that value.",
    [REMARK_POOLED_FEATURES] = "had values of a feature that fewer than # of the rows have, and "
                               "scored them as missing or as the commonest value."};

void remarks_destroy(Remarks *remarks) {
  for (size_t kind = 0; kind < REMARK_COUNT; kind++)
    memory_free((void *)remarks->names[kind].items);
}

bool remarks_add(Remarks *remarks, const char *site, const int64_t *vector, Error *error) {
  if (site == NULL) memcpy(remarks->counts, vector, sizeof remarks->counts);
  for (size_t kind = 0; site != NULL && kind < REMARK_COUNT; kind++)
    if (vector[kind] > 0 && !list_push(&remarks->names[kind], site, error)) return false;
  return true;
}

static void write_sentence(const Remarks *remarks, Remark kind, size_t min_rows, Text *text) {
  const char *sentence = sentences[kind];
  size_t before = strcspn(sentence, "#"), named = remarks->names[kind].count;
  text_add(text, "%d of the sites", named > 0 ? (int)named : (int)remarks->counts[kind]);
  if (named > 0) text_add(text, " (%s)", list_names(remarks->names[kind].items, named).text);
  text_add(text, " %.*s", (int)before, sentence);
  if (sentence[before] != '\0')
    text_add(text, "%zu%s", min_rows > 0 ? min_rows : 1, sentence + before + 1);
}

bool remarks_attach(const Remarks *remarks, size_t min_rows, json_object *result, Error *error) {
  json_object *withheld = json_object_object_get(result, "withheld");
  for (Remark kind = 0; kind < COUNT_OF(sentences); kind++) {
    if (remarks->counts[kind] <= 0 && remarks->names[kind].count == 0) continue;
    if (withheld == NULL)
      withheld = json_attach(result, "withheld", json_object_new_array(), error);
    Text text = {0};
    write_sentence(remarks, kind, min_rows, &text);
    if (!json_attach_built(withheld, NULL, &text, error)) return false;
  }
  return true;
}
