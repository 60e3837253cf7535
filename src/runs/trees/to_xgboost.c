#include "runs/trees/to_xgboost.h"

#include <string.h>

#include "programs/model_file.h"
#include "runs/trees/link.h"

enum { MOST_WARNINGS = 10 };

static bool refuse(const char *cause, Error *error) {
  error_set(error, HANSA_PROGRAM_ERROR, "a .json file is a model for XGBoost, but %s", cause);
  return fail_hint(error, "export it as ONNX, to a file whose name ends in .onnx");
}

static bool has_ascii_levels(const EnsembleFeature *feature) {
  for (size_t i = 0; i < feature->level_count; i++)
    for (const char *at = feature->levels[i]; *at != '\0'; at++)
      if ((uint8_t)*at > INT8_MAX) return false;
  return true;
}

static bool warn_of_feature(Job *job, const EnsembleFeature *feature, const char *name) {
  bool is_renamed = strcmp(name, feature->name) != 0, is_ascii = has_ascii_levels(feature);
  if (feature->origin != 0)
    job_say(job, HANSA_EVENT_WARNING,
            "XGBoost's float32 has too few digits for '%s', so give it the feature '%s' instead%s",
            feature->name, name, feature->is_date ? ", from the days since 1970" : "");
  else if (is_renamed)
    job_say(job, HANSA_EVENT_WARNING, "XGBoost refuses the name '%s', so call that column '%s'",
            feature->name, name);
  if (!is_ascii)
    job_say(job, HANSA_EVENT_WARNING,
            "'%s' has levels that are not ASCII, which XGBoost 3.2 misreads in a data frame, so "
            "give it an array that has each level's place",
            feature->name);
  return is_renamed || !is_ascii;
}

static void warn(Job *job, const XgboostExport *model) {
  size_t count = model->names != NULL ? model->ensemble->feature_count : 0, place = 0;
  for (size_t said = 0; place < count && said < MOST_WARNINGS; place++)
    said += warn_of_feature(job, &model->ensemble->features[place], model->names[place]);
  if (place < count)
    job_say(job, HANSA_EVENT_WARNING,
            "the same may hold for later columns; the model's `feature_names` lists them all");
  if (model->link->sorts)
    job_say(job, HANSA_EVENT_WARNING,
            "this task sorts each row's predictions and XGBoost does not, so sort them to get the "
            "same");
}

bool export_to_xgboost(Job *job, SavedRun *run, const char *path, Error *error) {
  Arena *arena = run->compilation.builder.arena;
  Ensemble ensemble;
  TreeLink link;
  bool fits;
  if (!model_view_trees(run->paths[RUN_MODEL], run->predictor.model,
                        run->graph->type->parameter->fields[0].type, run->described, arena,
                        &ensemble, error))
    return false;
  if (ensemble.features == NULL) return refuse("this run was not of --model trees", error);
  if (!link_check_sums(&run->predictor, &ensemble, arena, &fits, error)) return false;
  if (!fits) return refuse("this model does not just add up its trees", error);
  if (!link_find(&run->predictor, &ensemble, arena, &link, &fits, error)) return false;
  if (!fits)
    return refuse("none of its objectives predicts as this task does. They can scale and shift the "
                  "trees' sums, and then apply exp, a sigmoid or a softmax",
                  error);
  XgboostExport model = {&ensemble, &link, NULL,
                         json_text(run->described->description, false, error)};
  Text text = {0};
  bool ok = model.description != NULL &&
            (ensemble.features[0].name == NULL ||
             (model.names = xgboost_name_features(&ensemble, arena, error)) != NULL) &&
            xgboost_export(&model, &text, error);
  if (ok) warn(job, &model);
  ok = ok && job_output(job, path, &text, error);
  memory_free(text.items);
  return ok;
}
