#include "render/number_text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_DIGITS = 15 };

/* The power of ten of its first digit, once it is rounded to that many. */
static int exponent_of(double value, int digits) {
  char text[32];
  int length = snprintf(text, sizeof text, "%.*e", digits - 1, fabs(value));
  while (text[length - 1] != 'e') length--;
  return (int)strtol(text + length, NULL, 10);
}

Label number_label(double value, int digits) {
  Label label = {"-"};
  if (isnan(value)) return label;
  if (value == 0 || isinf(value)) {
    snprintf(label.text, sizeof label.text, "%g", value + 0.0);
    return label;
  }
  int exponent = exponent_of(value, digits), decimals = digits - 1 - exponent;
  if (exponent < -4 || exponent >= (digits > 7 ? digits : 7))
    snprintf(label.text, sizeof label.text, "%.*e", digits - 1, value);
  else
    snprintf(label.text, sizeof label.text, "%.*f", decimals > 0 ? decimals : 0, value);
  return label;
}

Label number_short_label(double value) {
  Label label = {"-"};
  bool is_whole = value == rint(value) && fabs(value) < 1e15;
  if (!isnan(value))
    snprintf(label.text, sizeof label.text, is_whole ? "%.0f" : "%.7g", value + 0.0);
  return label;
}

Label number_fixed_label(double value) {
  if (!isfinite(value) || fabs(value) >= 1e12 || (value != 0 && fabs(value) < 0.1))
    return number_label(value, 4);
  Label label;
  snprintf(label.text, sizeof label.text, "%.2f", value + 0.0);
  return label;
}

Label number_percent_label(double share) {
  if (!isfinite(share)) return (Label){"-"};
  if (share > 0 && share < 0.0005) return (Label){"<0.1%"};
  if (share < 1 && share >= 0.9995) return (Label){">99.9%"};
  Label label;
  snprintf(label.text, sizeof label.text, "%.1f%%", 100 * share + 0.0);
  return label;
}

Label number_p_label(double p_value) {
  if (isnan(p_value)) return (Label){"-"};
  if (p_value < 1e-300) return (Label){"<1e-300"};
  Label label;
  if (p_value < 0.001) {
    snprintf(label.text, sizeof label.text, "%.1e", p_value);
    return label;
  }
  for (int decimals = 3; decimals <= 6; decimals++) {
    snprintf(label.text, sizeof label.text, "%.*f", decimals, p_value);
    double shown = strtod(label.text, NULL);
    if (shown == p_value || (shown != 0.05 && shown != 0.01)) break;
  }
  return label;
}

Label number_within_label(double value, double width) {
  int digits = 3;
  if (isfinite(value) && value != 0 && isfinite(width) && width > 0)
    digits = (int)fmin(fmax(exponent_of(value, 3) - exponent_of(width, 2) + 2, 3), MOST_DIGITS);
  return number_label(value, digits);
}

Label number_interval_label(double estimate, double low, double high) {
  if (isnan(low) && isnan(high)) return number_label(estimate, 4);
  double width = high - low;
  Label label;
  snprintf(label.text, sizeof label.text, "%.40s (%.40s to %.40s)",
           number_within_label(estimate, width).text, number_within_label(low, width).text,
           number_within_label(high, width).text);
  return label;
}

Label number_level_label(double level) {
  Label label;
  snprintf(label.text, sizeof label.text, "%.10g%% CI", 100 * level);
  return label;
}
