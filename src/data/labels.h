/* Turns the labels that a source holds into classes, or into numbers to regress on. */
#ifndef HANSA_DATA_LABELS_H
#define HANSA_DATA_LABELS_H

#include "data/dataset.h"
#include "data/examples.h"
#include "data/request.h"

/* A label of numbers that has more values than this is taken for a quantity. */
enum { FEW_CLASSES = 10 };

/* Settles the encoding and the classes, and rewrites the examples' labels in place. */
bool labels_resolve(const DataRequest *request, Examples *examples, Dataset *dataset, Error *error);
/* For a standardised label, once the training rows are known. */
bool labels_standardise(const DataRequest *request, Examples *examples, Dataset *dataset,
                        Error *error);
/* Warns of classes that only test rows have. */
bool labels_report_untrained(const DataRequest *request, const Dataset *dataset, Error *error);

/* One of a table's labels that is a number, or yes or no. */
typedef struct {
  const char *name;
  size_t stored, place, width; /* in the Rows, with `width` in each row */
  DType dtype;
  double mean, scale; /* which give back the user's units, once it is standardised */
} NumberLabel;

/* Gives each in turn, and false past the last. */
bool labels_number_at(const Dataset *dataset, size_t index, NumberLabel *label);
double labels_load_number(const NumberLabel *label, const Rows *rows, size_t position);

/* Warns of each plain label that is the same in all training rows, and refuses if all are. */
bool labels_check_plain_vary(const DataRequest *request, const Dataset *dataset, Error *error);

/* Names the two classes that --positive makes. */
bool labels_name_positives(const char *typed, Dataset *dataset, Error *error);

/* Of two classes, the one that a reader would call a case: the second if its name or --positive
 * says so, and otherwise the rarer, such as "ill". */
size_t labels_case_class(const Dataset *dataset, size_t commonest);

#endif
