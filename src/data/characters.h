/* Turns rows of text into examples for predicting the next character. */
#ifndef HANSA_DATA_CHARACTERS_H
#define HANSA_DATA_CHARACTERS_H

#include "data/examples.h"
#include "data/request.h"

/* The data set's rows name the examples' texts. Replaces each with the windows that cover it, so
   a text is never split between training and testing. */
bool characters_encode(const DataRequest *request, const Examples *examples, Dataset *dataset,
                       Error *error);

#endif
