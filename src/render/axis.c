#include "render/axis.h"

#include <math.h>
#include <stdio.h>

#include "data/cells/date.h"
#include "render/metric_text.h"

enum { MOST_STEPS = 6, MOST_DATE_STEPS = 4 };

/* An end that is a multiple of the step must not gain another step by rounding. */
static Axis with_step(double low, double high, double step) {
  double first = floor(low / step + 1e-9), last = fmax(ceil(high / step - 1e-9), first + 1);
  return (Axis){first * step, last * step, .step = step};
}

static Axis fit(double low, double high, double least_step, int most_steps) {
  static const double multiples[] = {1, 2, 5, 10, 20};
  low = fmax(fmin(low, 1e300), -1e300);
  high = fmax(fmin(high, 1e300), low);
  /* Finer ticks would need more digits than a label has room for. */
  double span = fmax(high - low, 1e-4 * fmax(fabs(low), fabs(high)));
  if (span < 1e-300) span = 1;
  double power = fmax(pow(10, floor(log10(span / most_steps))), least_step);
  Axis axis = with_step(low, high, power);
  for (size_t i = 1; i < COUNT_OF(multiples) && axis_step_count(axis) > most_steps; i++)
    axis = with_step(low, high, multiples[i] * power);
  return axis;
}

Axis axis_covering(const char *metric, double low, double high) {
  Axis axis = fit(low, high, 0, MOST_STEPS);
  axis.is_percent = metric != NULL && metric_is_share(metric);
  return axis;
}

Axis axis_of_counts(double most) { return fit(0, most, 1, MOST_STEPS); }

Axis axis_of_dates(double low, double high) {
  Axis axis = fit(low, high, 1, MOST_DATE_STEPS);
  axis.is_date = true;
  return axis;
}

Axis axis_of_years(double low, double high) { return fit(low, high, 1, MOST_STEPS); }

Axis axis_from_zero(const char *metric, double least, double most) {
  return axis_covering(metric, fmin(least, 0), fmax(most, metric_is_share(metric) ? 1 : 0));
}

int axis_step_count(Axis axis) { return (int)lrint((axis.high - axis.low) / axis.step); }

Label axis_label(Axis axis, int index) {
  double unit = axis.is_percent ? 100 : 1, step = unit * axis.step,
         value = (rint(axis.low / axis.step) + index) * step,
         size = unit * fmax(fabs(axis.low), fabs(axis.high));
  int decimals = -(int)floor(log10(step) + 1e-9);
  const char *sign = axis.is_percent ? "%" : "";
  Label label;
  if (axis.is_date && size < 1e6)
    snprintf(label.text, sizeof label.text, "%s", date_spell(value).text);
  else if (value == 0 || size >= 1e8 || decimals > 5)
    snprintf(label.text, sizeof label.text, "%.7g%s", value + 0.0, sign);
  else
    snprintf(label.text, sizeof label.text, "%.*f%s", decimals > 0 ? decimals : 0, value, sign);
  return label;
}
