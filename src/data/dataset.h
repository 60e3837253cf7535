/* Holds the rows that a training reads: encoded as its task asks, grouped by client, and split for
 * testing. */
#ifndef HANSA_DATA_DATASET_H
#define HANSA_DATA_DATASET_H

#include "base/arena.h"
#include "data/batch_columns.h"
#include "data/cells/date.h"
#include "data/levels.h"
#include "data/moments.h"

struct Frame;
struct json_object;
struct Observations;

/* The label of each place past the end of a text. */
enum { NO_CLASS = -1 };

typedef enum {
  COLUMN_NUMBER,   /* one feature: (value - mean) / scale, or 0 if it is missing */
  COLUMN_CATEGORY, /* a feature for each level: 1 for the row's, and 0 for the others */
  COLUMN_TEXT,
  COLUMN_LABEL,
  COLUMN_CLIENT,
  COLUMN_LEFT_OUT
} ColumnUse;

typedef struct {
  const char *name;
  ColumnUse use;
  const char *reason;   /* why it is left out */
  bool is_candidate;    /* no flag kept it from being a feature */
  size_t missing_count; /* among the cells that were read */
  size_t stray_count;   /* of words among its numbers, which only an inspection lets by */
  const char *unit;     /* that its numbers were written with, or NULL */
  bool is_date;         /* its number is the days since 1970 */
  DateOrder date_order; /* in which its dates were written */
  double mean, scale;
  double origin;   /* taken off each number before it becomes a float32, which has few digits */
  Moments moments; /* of the training rows, if the scaling came from them */
  const char *const *levels;
  size_t level_count;
} Column;

/* For a column whose numbers are known only by their scaling. */
static inline double origin_for_scaling(double mean, double scale) {
  return fabs(mean) > 1024 * scale ? rint(mean) : 0;
}

static inline Names column_levels(const Column *column) {
  return (Names){column->levels, column->level_count};
}

/* A column's kind in a site's column list, or in a design. */
#define KIND_NUMBER "number"
#define KIND_DATE "date"
#define KIND_CATEGORY "category"
#define KIND_EMPTY "empty"

/* The reason that a site gives for a column that it keeps to itself. */
#define NOT_OFFERED "not offered"

static inline size_t column_feature_count(const Column *column) {
  return column->use == COLUMN_CATEGORY ? column->level_count : column->use == COLUMN_NUMBER;
}

/* The columns of a data set's Rows. A plain column is at STORED_PLAIN plus its place in the batch.
 */
enum { STORED_FEATURES, STORED_LABELS, STORED_PLAIN };

/* Read-only once loaded, and safe to share between threads. */
typedef struct Dataset {
  int64_t serial;   /* from 1, in the order that this process has made them; a copy keeps it */
  const char *task; /* its name */
  BatchColumns batch;
  BatchLayout layout; /* where the Rows hold each of those columns */
  Shape example;      /* of the features, in float32: [features], or [height,width,channels] */
  /* The model reads cells. A table then has one feature for each column: a number less its origin,
   * or the place of a level. NaN is a missing cell, in arrays too. */
  bool keeps_cells;

  /* STORED_LABELS holds the one label that is not plain. It is ENCODING_NONE if there is none. */
  Encoding label_encoding;
  const char *label_name;         /* the first, if it comes from several columns */
  size_t labels_per_row;          /* more than 1 for several columns, and for text */
  const char *positive;           /* the test that makes class 1, if --positive gave one */
  size_t class_count;             /* 0 for a standardised label, else at least 2 */
  const char *const *class_names; /* in the user's terms */
  Column *label_columns;          /* of a standardised label: each of a row's, with its scaling */
  bool is_public;                 /* none of that was learned from the training rows */

  bool awaits_labels;     /* it has an earlier run's features, and labels of its own to fit */
  Matching matching;      /* of cells to known levels and classes */
  bool has_earlier_rules; /* its description is from before version 3, and its tables are read as
                             they were then */
  bool has_loose_na;      /* it is from when NA was a word among any others of two letters */

  size_t client_count;           /* at least 1 */
  const char *const *client_ids; /* sorted by id, whole numbers first and by value */
  Rows train;                    /* a client's range is empty only in a private run */
  Rows test; /* may be empty; `ranges` is NULL unless the rows were split off the clients' own */

  bool has_separate_test; /* the test rows came apart from the training rows */
  bool
      is_remote; /* the clients are sites, and no row is here; `test.ranges` says if they have tests
                  */
  const char *format;    /* such as "table" or "npy" */
  size_t row_count;      /* taken from the source, for training or testing */
  const Column *columns; /* a table's; the features are in their order */
  size_t column_count;

  /* How a user's row becomes features and a label: see description.h. Borrow it with
   * json_object_get. */
  struct json_object *description;
  Arena arena; /* owns everything above */
} Dataset;

/* The same files, options and seed give the same bits. A misspelt value of a flag is a
   HANSA_USAGE_ERROR; data that does not fit the request is a HANSA_DATA_ERROR. */
Dataset *dataset_load(const DataOptions *options, Error *error);
/* The same for looking at data, which needs no features and no label. */
Dataset *dataset_inspect(const DataOptions *options, Error *error);
/* Reads a table's cells for analysis. The training rows are indices into the observations. */
Dataset *dataset_observe(const DataOptions *options, struct Observations *observations,
                         Error *error);
/* The same for several columns. The training rows are indices into the frame. */
Dataset *dataset_read_frame(const DataOptions *options, struct Frame *frame, Error *error);
/* Reads new data as a description says, fitting nothing. Of the options, only the paths, the
   clients, the filters and how tables are laid out count. Every row goes to `test`, and data with
   a test set of its own gives that. If no clients are named, there are none.
   Unless `labelled`, it needs no labels or clients, and keeps every row in the source's order. */
Dataset *dataset_apply(struct json_object *description, const DataOptions *options, bool labelled,
                       Error *error);
/* With no rows and no clients, for the caller to describe. It has the task of the options, which
 * may be NULL. */
Dataset *dataset_create(const DataOptions *options, Error *error);

/* Sets the layout, once the columns' sizes are known. With no task yet, it takes the usual one for
 * the label. */
bool dataset_lay_out(Dataset *dataset, Error *error);
void dataset_forget_label(Dataset *dataset);
/* Makes the label a standardised one from those columns, with a mean of 0 and a scale of 1. */
bool dataset_set_label_columns(Dataset *dataset, Names names, Error *error);

/* The same, with the scaling that it has for all of them. A schema gives one for a whole array. */
bool dataset_share_label_scaling(Dataset *dataset, Names names, Error *error);

static inline bool dataset_has_features(const Dataset *dataset) {
  return batch_columns_have_features(&dataset->batch);
}

/* The numbers in a row of the first input. */
static inline size_t dataset_feature_count(const Dataset *dataset) {
  return shape_elements(&dataset->layout.fields[0].row);
}

/* How many of the features come from that column. */
static inline size_t dataset_column_width(const Dataset *dataset, const Column *column) {
  return dataset->keeps_cells ? column->use <= COLUMN_CATEGORY : column_feature_count(column);
}

/* Of a row's labels. */
static inline const char *dataset_label_name(const Dataset *dataset, size_t index) {
  return dataset->label_columns != NULL ? dataset->label_columns[index].name : dataset->label_name;
}

/* The row's labels_per_row labels, as int32_t classes or as floats. `room` may be used for one. */
const void *dataset_labels(const Dataset *dataset, const Rows *rows, size_t position,
                           int32_t *room);

static inline bool dataset_has_test(const Dataset *dataset) {
  return dataset->is_remote ? dataset->test.ranges != NULL : dataset->test.count > 0;
}

static inline Names dataset_classes(const Dataset *dataset) {
  return (Names){dataset->class_names, dataset->class_count};
}

/* Takes NULL too. */
void dataset_destroy(Dataset *dataset);

/* The index of the client with this id, in logarithmic time. */
bool dataset_find_client(const Dataset *dataset, const char *id, uint32_t *index);

#endif
