/* Examples ready for training: features and labels, grouped by client and split for testing. */
#ifndef HANSA_DATA_DATASET_H
#define HANSA_DATA_DATASET_H

#include "base/arena.h"
#include "data/moments.h"
#include "data/options.h"
#include "types/shape.h"
#include "values/batching.h"

struct json_object;
struct Observations;

typedef enum { TASK_CLASSIFICATION, TASK_REGRESSION, TASK_NEXT_CHARACTER, TASK_CLUSTERING } Task;

/* As a description and the library spell it. */
const char *task_name(Task task);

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
  double mean, scale;
  Moments moments; /* of the training rows, if the scaling came from them */
  const char *const *levels;
  size_t level_count;
} Column;

/* The reason that a site gives for a column that it keeps to itself. */
#define NOT_OFFERED "not offered"

static inline size_t column_feature_count(const Column *column) {
  return column->use == COLUMN_CATEGORY ? column->level_count : column->use == COLUMN_NUMBER;
}

/* Read-only once loaded, and safe to share between threads. */
typedef struct Dataset {
  Shape example; /* float32, without the axis of rows: [features], or [height,width,channels] */
  Task task;
  const char *label_name;
  const char *positive;  /* the test that makes class 1, if --positive gave one */
  size_t labels_per_row; /* 1; for text, the class that follows each of the example's classes */
  size_t class_count;    /* 0 for regression, else at least 2 */
  const char *const *class_names; /* in the user's terms */
  double label_mean, label_scale; /* regression: the user's value is label * scale + mean */
  Moments label_moments;
  bool is_public; /* none of that was learned from the training rows */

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

  /* How a user's row becomes features and a label: see schema.h. Borrow it with json_object_get. */
  struct json_object *description;
  Arena arena; /* owns everything above */
} Dataset;

/* The same files, options and seed give the same bits. A misspelt value of a flag is a
   HANSA_USAGE_ERROR; data that does not fit the request is a HANSA_DATA_ERROR. */
Dataset *dataset_load(const DataOptions *options, Error *error);
/* The same for looking at data, which needs no features and no label. Without a label, label_name
   and the rows' labels are NULL. */
Dataset *dataset_inspect(const DataOptions *options, Error *error);
/* Reads a table's cells for analysis. The training rows are indices into the observations. */
Dataset *dataset_observe(const DataOptions *options, struct Observations *observations,
                         Error *error);
/* Reads new data as a description says, fitting nothing. Of the options, only the paths, the
   clients, the filters and how tables are laid out count. Every row goes to `test`, and data with
   a test set of its own gives that. If no clients are named, there are none.
   Unless `labelled`, it needs no labels or clients, and keeps every row in the source's order. */
Dataset *dataset_apply(struct json_object *description, const DataOptions *options, bool labelled,
                       Error *error);
/* With no rows and no clients, for the caller to describe. */
Dataset *dataset_create(Error *error);

static inline bool dataset_has_test(const Dataset *dataset) {
  return dataset->is_remote ? dataset->test.ranges != NULL : dataset->test.count > 0;
}

/* Takes NULL too. */
void dataset_destroy(Dataset *dataset);

/* The index of the client with this id, in logarithmic time. */
bool dataset_find_client(const Dataset *dataset, const char *id, uint32_t *index);

#endif
