/* Writes the name and the value of a metric for people. */
#ifndef HANSA_RENDER_METRIC_TEXT_H
#define HANSA_RENDER_METRIC_TEXT_H

#include "types/shape.h"

/* Such as "test accuracy", and "86.52%". */
Label metric_title(const char *name);
Label metric_display(const char *name, double value);

#endif
