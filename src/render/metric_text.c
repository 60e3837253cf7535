#include "render/metric_text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

Label metric_title(const char *name) {
  Label title;
  snprintf(title.text, sizeof title.text, "%s", name);
  for (char *mark = title.text; (mark = strchr(mark, '_')) != NULL;) *mark = ' ';
  return title;
}

bool metric_is_share(const char *name) { return strstr(name, "accuracy") != NULL; }

Label byte_label(double bytes) {
  static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB"};
  size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < COUNT_OF(units); unit++) bytes /= 1000;
  Label label = {"a size that varies"};
  if (!isnan(bytes)) snprintf(label.text, sizeof label.text, "%.3g %s", bytes, units[unit]);
  return label;
}

Label metric_decimal(double value) {
  Label label = {"-"};
  if (isfinite(value)) snprintf(label.text, sizeof label.text, "%.3f", value);
  return label;
}

Label metric_display(const char *name, double value) {
  Label label;
  if (!isfinite(value))
    snprintf(label.text, sizeof label.text, "-");
  else if (metric_is_share(name))
    snprintf(label.text, sizeof label.text, "%.2f%%", 100 * value);
  else if (fabs(value) < 1e15 && (value == rint(value) || fabs(value) >= 1000))
    snprintf(label.text, sizeof label.text, "%.0f", value);
  else
    snprintf(label.text, sizeof label.text, "%#.4g", value);
  return label;
}
