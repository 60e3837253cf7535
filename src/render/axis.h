/* Chooses a chart's scale, so that its ticks fall on round numbers. */
#ifndef HANSA_RENDER_AXIS_H
#define HANSA_RENDER_AXIS_H

#include "types/shape.h"

/* Its ticks are the whole multiples of `step` from `low` to `high`. */
typedef struct {
  double low, high;
  double step; /* 1, 2 or 5 times a power of ten */
  bool is_percent;
  bool is_date; /* its numbers are the days since 1970 */
} Axis;

/* Covers the range. `metric` says how to write the ticks, and may be NULL. */
Axis axis_covering(const char *metric, double low, double high);
/* The same for whole numbers, from 0. */
Axis axis_of_counts(double most);
/* These two cover the range with whole days or years. */
Axis axis_of_dates(double low, double high);
Axis axis_of_years(double low, double high);
/* For bars, so it includes 0. An accuracy's reaches 100%. */
Axis axis_from_zero(const char *metric, double least, double most);

int axis_step_count(Axis axis);
static inline double axis_tick(Axis axis, int index) { return axis.low + index * axis.step; }
Label axis_label(Axis axis, int index);
/* From 0 at its low end to 1 at its high end. */
static inline double axis_share(Axis axis, double value) {
  return (value - axis.low) / (axis.high - axis.low);
}

#endif
