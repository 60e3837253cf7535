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

Label metric_display(const char *name, double value) {
  Label label;
  if (!isfinite(value))
    snprintf(label.text, sizeof label.text, "-");
  else if (strstr(name, "accuracy") != NULL)
    snprintf(label.text, sizeof label.text, "%.2f%%", 100 * value);
  else if (fabs(value) < 1e15 && (value == rint(value) || fabs(value) >= 1000))
    snprintf(label.text, sizeof label.text, "%.0f", value);
  else
    snprintf(label.text, sizeof label.text, "%#.4g", value);
  return label;
}
