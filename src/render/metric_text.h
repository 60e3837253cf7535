/* Writes the name and the value of a metric for people. */
#ifndef HANSA_RENDER_METRIC_TEXT_H
#define HANSA_RENDER_METRIC_TEXT_H

#include "types/shape.h"

/* Such as "test accuracy", and "86.52%". */
Label metric_title(const char *name);
Label metric_display(const char *name, double value);
/* Whether it is written as a percentage. */
bool metric_is_share(const char *name);
/* A score from 0 to 1 that is not, such as "0.705". */
Label metric_decimal(double value);
/* Such as "3.67 MB". NaN is a size that varies. */
Label byte_label(double bytes);

#endif
