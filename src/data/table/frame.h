/* Keeps some columns of a table at full precision, for a statistic that needs several at once. */
#ifndef HANSA_DATA_TABLE_FRAME_H
#define HANSA_DATA_TABLE_FRAME_H

#include "base/threads/pool.h"
#include "data/dataset.h"
#include "data/table/header.h"
#include "data/table/observations.h"

typedef enum {
  ASK_ANY,
  ASK_NUMBERS, /* or dates, or words that all mean yes or no */
  ASK_WORDS,
  ASK_NOTHING /* the column is only named, to keep it out of the rest */
} AskedKind;

/* A column that the frame must have. */
typedef struct {
  const char *name;
  const char *asker; /* who needs it, such as a flag */
  AskedKind kind;
  const Column *known; /* how an earlier table had it, or NULL */
} ColumnAsk;

/* With a capacity of 0, they are borrowed from the host. */
typedef LIST(double) FrameCells;

/* Set the first six members, call dataset_read_frame, and end with frame_destroy. */
typedef struct Frame {
  const ColumnAsk *asks;
  size_t ask_count;
  bool takes_rest;        /* every other column that a training would take, too */
  bool is_for_prediction; /* no row may be passed over, and flags may name columns that it lacks */
  bool keeps_empty;       /* the rest include those that have no value */
  /* Optional: sets the first three members, where they depend on the table's names. */
  bool (*choose)(struct Frame *frame, Header *header, Error *error);

  /* In the table's order. Each is a COLUMN_NUMBER or a COLUMN_CATEGORY, whose levels are in the
   * order in which they were met. They last as long as the data set. */
  Column *columns;
  size_t column_count, row_count;
  LIST(FrameCells) cells;   /* for each column: its numbers or its levels' places, or NaN */
  LIST(Origin) origins;     /* one for each row, if SiteLimits.rows_by_failures is given */
  const ColumnAsk *unfound; /* after a failure, the one that the table lacks, or NULL */
  const char *client_name;  /* an ask that the table lacks, and that the clients' names answer */
} Frame;

/* Where a table has no column of this name, it stands for the row's client. */
#define CLIENT_COLUMN "site"

/* Once the table has been read, and its clients arranged. */
bool frame_finish(Frame *frame, const struct Table *table, Dataset *dataset, Error *error);
void frame_destroy(Frame *frame);
bool frame_cells_reserve(FrameCells *cells, size_t count, Error *error);
/* Moves each client's rows together, if they are mixed with the others'. Work that passes over a
 * client's rows many times would otherwise read all the clients' memory for each. */
bool frame_gather_clients(Frame *frame, Dataset *dataset, Pool *pool, Error *error);

/* Whether a site's caller has left the row out, and could ask again with it. */
static inline bool frame_filters_out(const Frame *frame, size_t row) {
  return frame->origins.count > 0 && frame->origins.items[row].is_filtered_out;
}

/* As a header finds a name. Gives NO_COLUMN if there is none. */
bool columns_find(const Column *columns, size_t count, const char *name, size_t *index,
                  Error *error);

#endif
