/* Explains a NaN or an infinity in a training: which clients had it, and which operation made it.
 *
 * It runs parts of the round again in this process, and changes nothing of the training. Each
 * function adds a clause to the text, or nothing if it cannot tell or itself fails. What it tells
 * comes from the rows, so it is not for a private run or one at sites. */
#ifndef HANSA_LEARNING_DIAGNOSIS_H
#define HANSA_LEARNING_DIAGNOSIS_H

#include "base/text.h"
#include "learning/training.h"

/* Whether running its clients again can change nothing, as an impure external function could. */
bool diagnosis_is_harmless(const Training *training);

/* These are for Training.inspect. They are about the clients that the round leaves out, of which
 * there are `count`, and about those whose loss is not finite. */
void diagnose_left_out(const Training *training, size_t count, Text *text);
void diagnose_training_loss(const Training *training, Text *text);

/* These are about the latest model. */
void diagnose_test_loss(const Training *training, Text *text);
void diagnose_weights(const Training *training, Text *text);

#endif
