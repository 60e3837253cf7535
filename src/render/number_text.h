/* Writes a statistic's numbers for people, at any magnitude. NaN, which is not known, is "-". */
#ifndef HANSA_RENDER_NUMBER_TEXT_H
#define HANSA_RENDER_NUMBER_TEXT_H

#include "types/shape.h"

/* With at least that many significant digits: 0.04213, 1.500, 52310 or 4.213e-07. */
Label number_label(double value, int digits);
/* The same without zeros at the end, for a count, a time or a setting: 12, 0.5 or 365.25. */
Label number_short_label(double value);
/* With two decimals, for a figure such as AIC, whose differences are what counts. */
Label number_fixed_label(double value);
/* A share from 0 to 1, as 12.5%. Only all and none are 100% and 0%. */
Label number_percent_label(double share);
/* 0.482, 0.003, 2.1e-05 or <1e-300. It never rounds to 0.05 or 0.01 from either side. */
Label number_p_label(double p_value);
/* With three digits, or as many as show two of the width of an interval around it. */
Label number_within_label(double value, double width);
/* "1.52 (1.10 to 2.09)", with digits enough to tell the three apart. An end that is not known is
 * "-", and with neither it is the estimate alone. */
Label number_interval_label(double estimate, double low, double high);
/* "95% CI", for 0.95. */
Label number_level_label(double level);

#endif
