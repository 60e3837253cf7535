#include "programs/facts/training_facts.h"

#include <string.h>

#include "programs/facts/feature_facts.h"
#include "programs/facts/feature_values.h"
#include "programs/facts/first_rows.h"

static const Term *describe_privacy(Workspace *workspace, const PrivacySettings *privacy) {
  const char *unit = privacy == NULL ? "" : privacy->unit == UNIT_CLIENT ? "client" : "example";
  PrivacySettings given = privacy != NULL ? *privacy : (PrivacySettings){0};
  const Term *items[] = {term_text(workspace, unit, strlen(unit)),
                         term_float(workspace, given.multiplier),
                         term_float(workspace, given.clip),
                         term_float(workspace, given.denominator),
                         term_float(workspace, given.rate),
                         term_integer(workspace, (int64_t)given.steps),
                         term_bool(workspace, given.quorum.needed > 0)};
  return term_struct(
      workspace, items,
      (const char *[]){"unit", "multiplier", "clip", "denominator", "rate", "steps", "is_shared"},
      COUNT_OF(items));
}

/* A single input comes bare, and a model takes it as a batch of one column. */
static const Term *name_inputs(void *state, Workspace *workspace, const Term *const *arguments) {
  const Dataset *dataset = state;
  return batch_columns_input_count(&dataset->batch) > 1
             ? arguments[0]
             : term_struct(workspace, arguments, &dataset->layout.fields[0].name, 1);
}

static const Term *describe_class_weights(Builder *builder, Workspace *workspace,
                                          const ClassWeighting *weighting, const Dataset *dataset) {
  const BatchColumn *column = batch_columns_find(&dataset->batch, ENCODING_CLASS);
  const char *name = column != NULL ? column->name : "";
  const double *weights = weighting->text != NULL && !builder_failed(builder)
                              ? class_weights(weighting, dataset, builder->arena, builder->error)
                              : NULL;
  size_t count = weights != NULL ? dataset->class_count : 0;
  const Term **items = builder_allocate(builder, count + 1, sizeof *items);
  for (size_t i = 0; items != NULL && i < count; i++) items[i] = term_float(workspace, weights[i]);
  return term_struct(workspace,
                     (const Term *[]){term_text(workspace, name, strlen(name)),
                                      term_list(workspace, items, count)},
                     (const char *[]){"column", "weights"}, 2);
}

const Term *training_facts(Compilation *compilation, const ProgramSettings *settings,
                           const Dataset *dataset, const Term *data,
                           const PrivacySettings *privacy) {
  Builder *builder = &compilation->builder;
  Workspace *workspace = compilation->workspace;
  const Term *items[] = {
      data,
      term_host(workspace, &(HostFunction){"named", (const char *[]){"inputs"}, 1, name_inputs,
                                           (void *)dataset, 0}),
      term_bool(workspace, dataset->label_encoding == ENCODING_NEXT_CHARACTERS),
      term_bool(workspace, batch_columns_have_labels(&dataset->batch)),
      term_integer(workspace, (int64_t)dataset->client_count),
      term_bool(workspace, settings->fine_tunes),
      term_bool(workspace, settings->sums_securely),
      describe_privacy(workspace, privacy),
      term_bool(workspace, privacy == NULL || !privacy->hides_losses),
      term_bool(workspace, privacy == NULL || !privacy->hides_metrics),
      feature_facts(builder, workspace, dataset),
      feature_values(builder, workspace, dataset),
      term_bool(workspace, dataset->is_remote),
      describe_class_weights(builder, workspace, &settings->class_weighting, dataset),
      term_float(workspace, settings->round_rows),
      first_rows(builder, workspace, dataset, privacy != NULL)};
  const char *names[] = {"data",           "named",           "is_text",     "has_labels",
                         "clients",        "fine_tune",       "secure",      "privacy",
                         "reports_losses", "reports_metrics", "features",    "values",
                         "at_sites",       "class_weights",   "most_weight", "rows"};
  return term_struct(workspace, items, names, COUNT_OF(items));
}
