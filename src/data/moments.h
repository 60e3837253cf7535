/* A mean and a spread that each client works out alone, and that merge without losing accuracy. */
#ifndef HANSA_DATA_MOMENTS_H
#define HANSA_DATA_MOMENTS_H

#include <float.h>
#include <math.h>

/* Start from {0}. */
typedef struct {
  double count, mean;
  double squares; /* the sum of squared distances from the mean */
} Moments;

static inline void moments_merge(Moments *total, Moments part) {
  if (part.count == 0) return;
  double gap = part.mean - total->mean, share = part.count / (total->count + part.count);
  total->squares += part.squares + gap * gap * total->count * share;
  total->mean += gap * share;
  total->count += part.count;
}

static inline void moments_add(Moments *total, double number) {
  moments_merge(total, (Moments){1, number, 0});
}

/* The population standard deviation, or 1 where dividing by that would not do. */
static inline double moments_scale(Moments moments) {
  return moments.squares > 0 ? sqrt(moments.squares / moments.count) : 1;
}

/* A number far outside the training rows' range must still be a finite float. */
static inline float standardise(double number, double mean, double scale) {
  double distance = (number - mean) / scale;
  return (float)(fabs(distance) <= FLT_MAX ? distance : copysign(FLT_MAX, distance));
}

#endif
