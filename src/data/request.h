/* The data flags, checked and parsed before any file is opened. */
#ifndef HANSA_DATA_REQUEST_H
#define HANSA_DATA_REQUEST_H

#include "data/condition.h"
#include "data/number.h"
#include "data/options.h"
#include "data/split/partition.h"

typedef enum { FOR_TRAINING, FOR_INSPECTION, FOR_EVALUATION, FOR_PREDICTION, FOR_ANALYSIS } Purpose;

typedef struct {
  const DataOptions *options;
  Purpose purpose;
  bool has_schema;                   /* which settles the columns, the scaling and the classes */
  bool is_new_data;                  /* for a trained model, so it is neither split nor dealt out */
  struct Observations *observations; /* for analysis */
  char delimiter;                    /* or NUL */
  DecimalMark decimal;
  bool wants_classes, wants_regression; /* neither: infer the task */
  bool drops_missing;
  bool asks_for_split; /* by --test-fraction or --test-every */
  double test_fraction;
  Condition positive;  /* if options->positive */
  Partition partition; /* if options->partition */
} DataRequest;

bool request_parse(const DataOptions *options, Purpose purpose, DataRequest *request, Error *error);
/* For sources other than tables, on which these flags would have no effect. Some still have fields
   with names. */
bool request_refuse_table_flags(const DataRequest *request, bool has_fields, Error *error);

#endif
