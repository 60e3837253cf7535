/* The data flags, checked and parsed before any file is opened. */
#ifndef HANSA_DATA_REQUEST_H
#define HANSA_DATA_REQUEST_H

#include "data/batch_columns.h"
#include "data/cells/condition.h"
#include "data/cells/date.h"
#include "data/cells/number.h"
#include "data/options.h"
#include "data/split/partition.h"

typedef enum { FOR_TRAINING, FOR_INSPECTION, FOR_EVALUATION, FOR_PREDICTION, FOR_ANALYSIS } Purpose;

typedef struct {
  const DataOptions *options;
  Purpose purpose;
  const BatchColumns *batch; /* the data set's */
  bool is_described;      /* by a run or by the sites' agreement, which also settles every shape */
  bool has_schema;        /* which settles the features and their scaling */
  bool knows_labels;      /* that holds for the labels too */
  bool has_earlier_rules; /* cells are read as they were for a description before version 3 */
  bool reads_rows_alone;  /* for privacy, no row may change how another is read */
  bool is_new_data;       /* for a trained model, so it is neither split nor dealt out */
  struct Observations *observations; /* for analysis, which has either this or a frame */
  struct Frame *frame;
  char delimiter; /* or NUL */
  DecimalMark decimal;
  DateOrder date_order;
  Encoding label_encoding; /* that the task asks for; with none, a label's values decide */
  bool reads_label;        /* one that is not plain, if the data has it */
  bool needs_label;        /* and the data must have it */
  bool drops_missing;
  bool asks_for_split; /* by --test-fraction or --test-every */
  double test_fraction;
  Condition positive;  /* if options->positive */
  Partition partition; /* if options->partition */
  bool keeps_cells;    /* as in Dataset */
  bool is_checked;     /* against its schema, so the reading goes on past a column that it lacks */
} DataRequest;

/* The data set has what is known before reading, from the task, a schema or a description. */
bool request_parse(const DataOptions *options, Purpose purpose, const Dataset *dataset,
                   DataRequest *request, Error *error);
/* Whether each row is owed a prediction, by a trained model or by a fit. */
bool request_predicts(const DataRequest *request);
static inline bool request_reads(const DataRequest *request, const BatchColumn *column) {
  return column->is_input || request->purpose != FOR_PREDICTION;
}

/* For sources that have only features and one label. */
bool request_refuse_plain_columns(const DataRequest *request, Error *error);
/* For sources other than tables, on which these flags would have no effect. Some still have fields
   with names. */
bool request_refuse_table_flags(const DataRequest *request, bool has_fields, Error *error);

#endif
