/* Says which columns a batch has, and how the data is encoded into each. A task declares them, and
 * the readers fill them, so no reader knows a task. docs/tasks.md lists the encodings. */
#ifndef HANSA_DATA_BATCH_COLUMNS_H
#define HANSA_DATA_BATCH_COLUMNS_H

#include "base/arena.h"
#include "data/options.h"
#include "formats/json.h"
#include "values/batching.h"

typedef enum {
  ENCODING_NONE,
  ENCODING_FEATURES,        /* float32: a table's numbers and categories, or an array as it is */
  ENCODING_CHARACTERS,      /* float32: the class of each character of a text */
  ENCODING_CLASS,           /* int32: the place of the row's label among the classes */
  ENCODING_STANDARDISED,    /* float32: (label - mean) / scale */
  ENCODING_NEXT_CHARACTERS, /* int32: the class of the character after each, or NO_CLASS */
  ENCODING_PLAIN,           /* the values as they are, in the column's dtype */
  ENCODING_COUNT
} Encoding;

enum { DTYPES_PLAIN = DTYPES_ORDERED | DTYPES_BOOL, MAX_COLUMN_NAME = 63 };

typedef struct {
  char name[MAX_COLUMN_NAME + 1];
  Encoding encoding;
  DType dtype;        /* of a plain column */
  bool is_input;      /* a prediction needs it; the others are labels */
  bool takes_several; /* labels, which lie along a further axis */
  double least, most; /* of its values, in the user's units; infinite where there is no bound */
  /* The data sets these, in the data set's arena: */
  Names sources; /* the columns of a table that it comes from */
  Shape row;     /* of a plain column, without the axis of rows */
} BatchColumn;

/* Inputs come first. With a count of 0, the data decides. */
typedef struct BatchColumns {
  BatchColumn items[MAX_BATCH_COLUMNS];
  size_t count;
  bool compares_rows; /* the loss does, so a batch is all of one client's rows */
  size_t test_rows;   /* the most in a batch that is not trained on, or 0 for the usual number */
} BatchColumns;

/* The most rows in a batch that a loss is taken of. */
static inline size_t batch_columns_batch_size(const BatchColumns *batch, size_t usual) {
  return batch->compares_rows ? UINT32_MAX : usual;
}

/* The most rows that a model is given at once, outside training. */
static inline size_t batch_columns_test_rows(const BatchColumns *batch, size_t usual) {
  return batch->test_rows > 0 && batch->test_rows < usual ? batch->test_rows : usual;
}

/* As a task spells it. ENCODING_NONE if there is none of that name. */
Encoding encoding_named(const char *name);

/* x and y for a label of that encoding, or x alone for ENCODING_NONE. */
BatchColumns batch_columns_usual(Encoding label);
/* The library's task for those columns, which is used when --task names none. */
const char *usual_task(Encoding label);

/* NULL if there is none. */
const BatchColumn *batch_columns_find(const BatchColumns *batch, Encoding encoding);
/* The encoding of the one label that is not plain, or ENCODING_NONE. */
Encoding batch_columns_label_encoding(const BatchColumns *batch);
size_t batch_columns_input_count(const BatchColumns *batch);
static inline bool batch_columns_have_labels(const BatchColumns *batch) {
  return batch_columns_input_count(batch) < batch->count;
}

/* These two hold also while the data has yet to decide. */
static inline bool batch_columns_have_features(const BatchColumns *batch) {
  return batch->count == 0 || batch->items[0].encoding != ENCODING_PLAIN;
}
static inline const char *batch_columns_first_name(const BatchColumns *batch) {
  return batch->count > 0 ? batch->items[0].name : "x";
}

/* Refuses columns that cannot go together, or that no reader could fill. */
bool batch_columns_check(const BatchColumns *batch, Error *error);
/* Refuses text, and rows with no label, for which a site has no policy. */
bool batch_columns_check_for_sites(const BatchColumns *batch, Error *error);
/* Compares what a task declares, and not what the data has set. */
bool batch_columns_equal(const BatchColumns *first, const BatchColumns *second);

/* Whether they are the usual ones for their label. */
bool batch_columns_are_usual(const BatchColumns *batch);

/* Lets each column of numbers hold any. */
void batch_columns_widen(BatchColumns *batch);

/* The arrays of numbers that are attached in that folder, as plain inputs. It leaves out the test
 * set and the clients. */
BatchColumns batch_columns_of_arrays(const Attachments *attachments, const char *folder);
/* The first column that could fail to be read from those arrays, by their values, or NULL. */
const BatchColumn *batch_columns_find_unsafe(const BatchColumns *batch, const BatchColumns *arrays);

/* Shares the labels among the label columns, in order. With none, each column comes from the
 * table's column of its own name, as every plain input does, but a lone label `y` is left with no
 * source. */
bool batch_columns_take_labels(BatchColumns *batch, Names labels, Arena *arena, Error *error);

/* Adds them as an array. */
bool batch_columns_attach(json_object *parent, const char *key, const BatchColumns *batch,
                          Error *error);
/* The reverse, with checks. The sources borrow the array's texts. */
bool batch_columns_read(const json_object *array, Arena *arena, BatchColumns *batch, Error *error);

#endif
