/* Holds a model's predictions for the test rows against their labels, for the report. It goes by
 * how the label is encoded and by what the task predicts, and so serves a user's task too. */
#ifndef HANSA_RUNS_ASSESSMENT_H
#define HANSA_RUNS_ASSESSMENT_H

#include "learning/predictor.h"
#include "render/terminal.h"

enum { MAX_OUTCOMES = 20 };

typedef enum {
  ASSESSED_NOTHING,
  ASSESSED_CLASSES, /* each row has one */
  ASSESSED_FLAGS,   /* each row has labels that are yes or no */
  ASSESSED_NUMBERS
} AssessedKind;

/* One class against the rest, or one of a row's labels. A share of no rows is NaN. */
typedef struct {
  const char *name;
  size_t row_count; /* that truly have it */
  double precision, recall;
  double auc;        /* NaN without probabilities, or without both kinds of row */
  Curve roc;         /* the share of false alarms, and the share that is found */
  Curve calibration; /* for groups of rows, the mean prediction and the mean label */
  /* Of a number: */
  double mean; /* in the training rows */
  double rmse, mae, baseline_rmse, baseline_mae;
} Outcome;

/* Start from {0}, and end by destroying the arena. */
typedef struct {
  Arena arena;
  AssessedKind kind;
  size_t row_count; /* evenly spread over the test rows, if those are very many */
  bool has_chances;
  /* Of more classes than fit, these are the most common, from the top. */
  Outcome outcomes[MAX_OUTCOMES];
  size_t count, total_count;
  double accuracy, baseline_accuracy; /* the second by always giving training's commonest label */
  /* Of classes: */
  const char *commonest;
  size_t case_class; /* of two, the one that a reader would call a case */
  double mean_precision,
      mean_recall;  /* over all that occur, where a share of no rows counts as 0 */
  Curve confidence; /* calibration for whichever class is likeliest */
  size_t confusion[MAX_OUTCOMES + 1][MAX_OUTCOMES + 1]; /* by truth; the last is any other class */
} Assessment;

/* The data set has test rows. */
bool assessment_make(const Predictor *predictor, Assessment *assessment, Error *error);

#endif
