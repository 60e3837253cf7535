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
/* Names the two classes that --positive makes. */
bool labels_name_positives(const char *typed, Dataset *dataset, Error *error);

#endif
