#include "runs/metrics/metrics.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "coordinator/withheld.h"
#include "programs/leaf_names.h"
#include "runs/metrics/traffic.h"

bool metrics_declare(Metrics *metrics, const Type *type, const char *prefix, Error *error) {
  const HansaMetric *before =
      metrics->count > 0 ? metrics->items : (const HansaMetric[]){{"round", 0}, {"seconds", 0}};
  size_t first = metrics->count > 0 ? metrics->count : FIRST_MEASURE,
         count = first + type->leaf_count;
  HansaMetric *items = arena_allocate(&metrics->arena, count, sizeof *items, error);
  const char **names = arena_allocate(&metrics->arena, count, sizeof *names, error);
  if (items == NULL || names == NULL ||
      !leaf_names(type, prefix, '_', &metrics->arena, names + first, error))
    return false;
  for (size_t i = 0; i < first; i++) names[i] = before[i].name;
  metrics->items = items;
  metrics->count = count;
  for (size_t i = 0; i < count; i++) {
    items[i].name = names[i];
    for (size_t earlier = 0; earlier < i; earlier++) {
      if (strcmp(names[earlier], names[i]) != 0) continue;
      error_set(error, HANSA_PROGRAM_ERROR, "the algorithm's metric '%s' has a name that is taken",
                names[i]);
      return fail_hint(error, "give it another name");
    }
  }
  return true;
}

void metrics_destroy(Metrics *metrics) {
  json_object_put(metrics->withheld);
  arena_destroy(&metrics->arena);
}

void metrics_begin(Metrics *metrics, size_t round, double seconds) {
  metrics->items[METRIC_ROUND].value = (double)round;
  metrics->items[METRIC_SECONDS].value = rint(seconds * 1e7) / 1e7;
  metrics->measured = FIRST_MEASURE;
}

void metrics_record(Metrics *metrics, const Value *values) {
  if (values->kind == VALUE_STRUCT)
    for (size_t i = 0; i < values->count; i++) metrics_record(metrics, values->items[i]);
  else
    metrics->items[metrics->measured++].value = metric_number(values);
  if (metrics->measured > metrics->known) metrics->known = metrics->measured;
}

size_t metrics_find(const Metrics *metrics, const char *name) {
  size_t place = 0;
  while (place < metrics->count && strcmp(metrics->items[place].name, name) != 0) place++;
  return place;
}

double metrics_value(const Metrics *metrics, const char *name, double fallback) {
  size_t place = metrics_find(metrics, name);
  return place < metrics->measured ? metrics->items[place].value : fallback;
}

const HansaMetric *metrics_find_broken(const Metrics *metrics) {
  bool empty = metrics_value(metrics, "examples", 1) == 0;
  for (const HansaMetric *at = metrics->items; at < metrics->items + metrics->measured; at++)
    if (!isfinite(at->value) && strstr(at->name, "loss") != NULL &&
        !(empty && strcmp(at->name, "train_loss") == 0))
      return at;
  return NULL;
}

Label metric_label(double value) {
  Label label;
  snprintf(label.text, sizeof label.text, "%.10g", value);
  return label;
}

bool metric_is_shown(const HansaMetric *metric) {
  static const char *const hidden[] = {"examples", METRIC_CONVERGED, TRAFFIC_METRICS};
  return !names_hold((Names){hidden, COUNT_OF(hidden)}, metric->name) &&
         (strcmp(metric->name, "left_out") != 0 || metric->value > 0);
}

/* Such as "train loss 0.4132, test accuracy 86.52%". */
static void metrics_describe(const HansaMetric *items, size_t count, Text *text) {
  for (size_t i = 0; i < count; i++)
    if (metric_is_shown(&items[i]))
      text_add(text, "%s%s %s", text->count > 0 ? ", " : "", metric_title(items[i].name).text,
               metric_display(items[i].name, items[i].value).text);
}

bool metrics_to_json(const HansaMetric *items, size_t count, json_object *object, Error *error) {
  for (size_t i = 0; i < count; i++)
    if (strcmp(items[i].name, METRIC_CONVERGED) == 0
            ? !json_attach_flag(object, items[i].name, items[i].value > 0, error)
            : !json_attach_number(object, items[i].name,
                                  strtod(metric_label(items[i].value).text, NULL), error))
      return false;
  return true;
}

static bool attach_members(json_object *object, json_object *members, Error *error) {
  if (members == NULL) return true;
  json_object_object_foreach(members, name, value) {
    if (json_attach(object, name, json_object_get(value), error) == NULL) return false;
  }
  return true;
}

bool metrics_emit(const Metrics *metrics, Job *job, HansaEventKind kind, size_t round_count,
                  json_object *outcome, Error *error) {
  Text words = {0};
  metrics_describe(metrics->items + FIRST_MEASURE, metrics->known - FIRST_MEASURE, &words);
  char *text = text_finish(&words, error);
  HansaEvent event = {.kind = kind,
                      .text = text,
                      .round = (size_t)metrics->items[METRIC_ROUND].value,
                      .round_count = round_count,
                      .metrics = metrics->items,
                      .metric_count = metrics->measured};
  json_object *object = json_object_new_object();
  /* The result repeats the last round, which programs have already read. */
  bool ok = text != NULL &&
            (kind == HANSA_EVENT_RESULT ||
             (metrics_to_json(metrics->items, metrics->measured, object, error) &&
              attach_members(object, outcome, error) &&
              (event.round < round_count || withheld_attach(metrics->withheld, object, error)) &&
              (event.json = json_text(object, false, error)) != NULL));
  if (ok) job_emit(job, &event);
  json_object_put(object);
  memory_free(text);
  return ok;
}
