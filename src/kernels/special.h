/* The special functions that libm lacks. Each gives NaN outside its domain. Private to this
 * folder. */
#ifndef HANSA_KERNELS_SPECIAL_H
#define HANSA_KERNELS_SPECIAL_H

/* Unlike lgamma, it writes no global. */
double log_gamma(double x);
double digamma(double x);
/* A derivative of digamma. The order is rounded down. */
double polygamma(double order, double x);

/* These two are regularised, and keep their relative accuracy as they near 0. Near the mean their
 * time grows as the root of the parameters, and beyond 1e10 they may give up there with NaN. */
double upper_incomplete_gamma(double a, double x);
double incomplete_beta(double a, double b, double x);

#endif
