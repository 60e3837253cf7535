/* Works out how much a row of each class counts in training, from --class-weight. */
#ifndef HANSA_PROGRAMS_CLASS_WEIGHTS_H
#define HANSA_PROGRAMS_CLASS_WEIGHTS_H

#include <string.h>

#include "data/dataset.h"

typedef struct {
  const char *text;   /* "balanced", or NAME=WEIGHT items between commas; NULL if none was given */
  const double *rows; /* the training rows of each class, where only sites could count them */
} ClassWeighting;

static inline bool class_weighting_is_balanced(const ClassWeighting *weighting) {
  return weighting->text != NULL && strcmp(weighting->text, "balanced") == 0;
}

/* Refuses a weighting of data that has no classes. */
bool class_weighting_check(const ClassWeighting *weighting, const Dataset *dataset, Error *error);
/* Adds each class's training rows to its count. */
void class_rows_count(const Dataset *dataset, double *counts);
/* One for each class, in the arena. The weighting must have a text. */
double *class_weights(const ClassWeighting *weighting, const Dataset *dataset, Arena *arena,
                      Error *error);

#endif
