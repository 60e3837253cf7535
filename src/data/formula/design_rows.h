/* Applies a design to a frame: finds the rows that have all it needs, and gives each client's as
 * batches of the model matrix. */
#ifndef HANSA_DATA_FORMULA_DESIGN_ROWS_H
#define HANSA_DATA_FORMULA_DESIGN_ROWS_H

#include "data/formula/design.h"

/* One covariate's value in each of the frame's rows. A factor's is the place of its level. */
typedef struct {
  const double *values;
  Names levels;
} CovariateCells;

/* Start from {0}, and end with design_rows_destroy. It borrows the design, the frame and its data
 * set, and must not move while a value made from it lives. */
typedef struct {
  Arena arena;
  const Design *design;
  Frame frame;           /* the same cells, with the columns in the design's order */
  CovariateCells *cells; /* by Covariate.place */
  bool has_own_strata;   /* it is only scored, so its strata may be new to the design */
  size_t client_count;
  uint32_t *used;   /* the frame's rows that are used, client by client */
  RowRange *ranges; /* of each client, in `used` */
  size_t used_count;
  uint32_t *left_out; /* how many of each client's are not */
  /* In a prediction, the rows that are left out since a term has no value there. */
  struct {
    size_t count, first;
    const char *term;
  } undefined;

  /* Once they are encoded. NULL stands for a weight of 1, and for 0 in the others. */
  const double *y, *weight, *offset, *entry, *time, *stratum;
  const double *told_entry, *told_time; /* the stand-ins that a curve counts, or NULL for none */
  const double *cluster; /* where several clients are run as one: which of them has the row */
  bool shares_times;     /* else a survival model needs each client as one batch */

} DesignRows;

/* The design is expanded. A row is left out if it lacks a column, or has a weight of 0. */
bool design_rows_select(DesignRows *rows, const Design *design, const Frame *frame,
                        const Dataset *dataset, Error *error);
/* Leaves out each row that is marked, by its place in the frame. */
void design_rows_leave_out(DesignRows *rows, const bool *marks);
/* Gives the design the levels and the outcome's values that these rows have. It borrows them. */
bool design_rows_describe(DesignRows *rows, Design *design, Error *error);
/* Once the design is finished. Refuses a level that it lacks. */
bool design_rows_encode(DesignRows *rows, Error *error);
void design_rows_destroy(DesignRows *rows);

/* Writes one column of the model matrix, for those rows of the frame. */
void design_rows_fill(const DesignRows *rows, const Coefficient *coefficient,
                      const uint32_t *places, size_t count, double *numbers);

/* {<x=float64[coefficients,?],y=float64[?],weight=float64[?],offset=float64[?]>*}@CLIENTS. A
 * survival model's batch goes on with entry=float64[?], time=float64[?], stratum=int32[?] and
 * cluster=int32[?]. That of a curve, which has no coefficients, ends with told_entry=float64[?]
 * and told_time=float64[?]. */
const Type *design_clients_type(Types *types, const Design *design, Error *error);
/* One client's sequence of batches. */
Value *design_batches(const DesignRows *rows, size_t client, Error *error);
/* Those clients or, with NULL, the first `count`. */
Value *design_clients(const DesignRows *rows, const uint32_t *chosen, size_t count, Error *error);

#endif
