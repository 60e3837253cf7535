/* Says which numbers a regression takes from each row: the columns of its model matrix, its
 * outcome, and its weights, offsets and strata. A design has no rows, so all the sites can share
 * one.
 *
 * It is made in three steps. design_start parses the formula and lists the columns to read.
 * design_expand works out the terms, once the kinds of those columns are known. design_finish lists
 * the coefficients, once each factor has been given its levels. */
#ifndef HANSA_DATA_FORMULA_DESIGN_H
#define HANSA_DATA_FORMULA_DESIGN_H

#include "data/formula/formula.h"
#include "data/table/frame.h"

enum { MAX_COEFFICIENTS = 2000, MAX_INTERACTION = 8, MAX_STRATA = 1000000 };

/* What stands before the ~. */
typedef enum {
  OUTCOME_NUMBER,
  OUTCOME_EVENT,    /* yes or no; or a proportion; or cbind(events, others) */
  OUTCOME_SURVIVAL, /* Surv(time, event) or Surv(entry, time, event) */
  OUTCOME_NONE
} OutcomeKind;

/* One thing that a row has, such as age, log(dose) or factor(stage). */
typedef struct {
  const Form *form;
  const Form *value; /* the same without any factor() */
  size_t place;      /* among the design's */
  const char *name;  /* as it was typed */
  bool is_factor;
  bool is_outcome; /* a design that is read for prediction does without it */
  Names levels;    /* of a factor; its reference is the first */
} Covariate;

/* A product of covariates, in the order in which the formula first names them. */
typedef struct {
  size_t count;
  const Covariate *parts[MAX_INTERACTION];
} ModelTerm;

typedef struct {
  const char *name;                 /* such as (Intercept), age or sex[male] */
  const ModelTerm *term;            /* the intercept's has no parts */
  uint32_t levels[MAX_INTERACTION]; /* for each of its parts that is a factor */
} Coefficient;

typedef LIST(Covariate *) Covariates;

/* The numbers that an outcome's cells have, as bits. Some of them can stand for an event. */
enum { HAS_ZERO = 1, HAS_ONE = 2, HAS_TWO = 4, HAS_OTHER = 8 };

/* Start from {0}, and end with design_destroy. It must not move. */
typedef struct {
  Arena arena;
  OutcomeKind outcome_kind;
  Formula formula;
  Form *weights_form; /* or NULL */
  LIST(ColumnAsk) asks;
  LIST(const Form *) asked_at; /* for each of those */
  bool has_dot;
  Names order; /* optional: each is COLUMN=LEVEL, and those levels come first, in that order */
  bool is_for_prediction;     /* it was read without its outcome */
  const char *event_names[2]; /* then, how the outcome wrote no event and an event, or NULL */
  const char *client_column;  /* of (1 | COLUMN), or NULL */

  const Column *columns; /* borrowed */
  size_t column_count;
  bool *is_used;         /* for each of those: a row that lacks it is left out */
  Covariates covariates; /* all, of which the rest are some. Any of these may be NULL */
  Covariate *outcome, *non_events, *entry, *time, *weights, *client;
  Covariates offsets, strata;
  LIST(ModelTerm) terms;
  bool has_intercept; /* a survival model has none */
  unsigned outcome_values;

  LIST(Coefficient) coefficients;
  size_t stratum_count; /* at least 1 */
  double event;         /* the outcome's number or level that is 1, or NaN if it is used as it is */
} Design;

/* `weights` is a column, or NULL. `name` says where the formula came from. */
bool design_start(Design *design, const char *name, const char *formula, const char *weights,
                  OutcomeKind kind, Error *error);
/* Reads the columns that it asks for. If it is not yet expanded, it is expanded on those, and
 * borrows them from the data set. */
Dataset *design_read_frame(Design *design, const DataOptions *options, Frame *frame, Error *error);
bool design_expand(Design *design, const Column *columns, size_t count, Error *error);
/* Sorts each factor's levels, and takes the references, which are each COLUMN=LEVEL. */
bool design_finish(Design *design, Names references, Error *error);
/* The same, where the levels are in their final order and the event is known. */
bool design_list_coefficients(Design *design, Error *error);
void design_destroy(Design *design);

static inline const char *design_formula(const Design *design) {
  return design->formula.terms->span.source->text;
}
/* A random intercept's column names the clients, if nothing else does. */
static inline void design_name_clients(const Design *design, DataOptions *data) {
  if (design->client_column != NULL && data->client_columns.count == 0 && data->paths.count == 1)
    data->client_columns = (Names){&design->client_column, 1};
}
/* Whether the sites must agree on the covariate's levels. The clients' own names need not leave. */
static inline bool design_has_levels(const Design *design, const Covariate *covariate) {
  return covariate->is_factor && covariate != design->client;
}
/* Such as "ill = yes", for memory_free. */
char *design_name_outcome(const Design *design, Error *error);

/* Adds a finished design to a JSON object, which docs/formats.md describes. */
bool design_write(const Design *design, struct json_object *json, Error *error);
/* Makes one from {0}, and checks it all. The design keeps a reference to the JSON. Without
 * `reads_outcome`, it asks only for what a prediction needs. */
bool design_read(Design *design, struct json_object *json, bool reads_outcome, Error *error);

#endif
