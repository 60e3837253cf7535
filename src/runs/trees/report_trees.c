#include "runs/trees/report_trees.h"

#include <math.h>
#include <stdio.h>

#include "kernels/sort.h"
#include "programs/model_file.h"
#include "render/number_text.h"
#include "render/page.h"
#include "runs/trees/dependence.h"
#include "runs/trees/link.h"

enum { MOST_BARS = 30, MOST_PLOTS = 12, MOST_OUTPUTS = 5, MOST_LEVELS = 12, DIGITS = 3 };

static const double days_in_year = 365.2425;

typedef struct {
  Text *page;
  const Predictor *predictor;
  Arena arena;
  Ensemble ensemble;
  EnsembleTotals totals;
  TreeLink link;
  bool has_link;
  size_t ranking[MOST_BARS], ranked_count; /* of the features, by gain */
  size_t outputs[MOST_OUTPUTS], output_count;
  const char *output_names[MOST_OUTPUTS];
  Label output_places[MOST_OUTPUTS]; /* stand for names that the task does not give */
  Dependence plots[MOST_PLOTS];
  size_t plot_count;
} Explanation;

/* Some of the outputs that are shown, which have the same units and so share their plots. */
typedef struct {
  size_t first, count;
  Axis axis;
} Panel;

/* Lists the places of the largest sizes, from the largest down, and gives their number. */
static size_t rank(const double *sizes, size_t count, size_t *places, size_t most) {
  size_t ranked = 0;
  for (size_t i = 0; i < count; i++) {
    size_t at = ranked;
    if (ranked < most) ranked++;
    for (; at > 0 && sizes[places[at - 1]] < sizes[i]; at--)
      if (at < most) places[at] = places[at - 1];
    if (at < most) places[at] = i;
  }
  return ranked;
}

static const char *name_or_place(const char *name, const char *noun, size_t place, Label *room) {
  snprintf(room->text, sizeof room->text, "%s %zu", noun, place);
  return name != NULL ? name : room->text;
}

static const char *feature_name(const Ensemble *ensemble, size_t place, Label *room) {
  return name_or_place(ensemble->features[place].name, "feature", place, room);
}

/* ---- Importance ---- */

static void add_importance(Explanation *at, double total) {
  const double *gains = at->totals.by_feature;
  size_t count = at->ensemble.feature_count;
  at->ranked_count = rank(gains, count, at->ranking, MOST_BARS);
  text_add(at->page,
           "<h3>Importance</h3>\n<p>A split's gain is how much it lowered the training loss, and a "
           "feature's importance is its share of all the gain. Features that tell the same story "
           "share the credit, and those with many values tend to get more.");
  double shown = 0;
  for (size_t i = 0; i < at->ranked_count; i++) shown += gains[at->ranking[i]];
  if (at->ranked_count < count)
    text_add(at->page, " These are the first %zu of the %zu features, which have %s of the gain.",
             at->ranked_count, count, number_percent_label(fmin(shown / total, 1)).text);
  text_add(at->page, "</p>\n<table id=\"importance\">\n");
  Axis axis = axis_covering("accuracy", 0, gains[at->ranking[0]] / total);
  for (const size_t *place = at->ranking; place < at->ranking + at->ranked_count; place++) {
    Label splits;
    size_t split_count = at->totals.split_counts[*place];
    snprintf(splits.text, sizeof splits.text, "%zu split%s", split_count,
             split_count == 1 ? "" : "s");
    page_add_bar(
        at->page, feature_name(&at->ensemble, *place, &(Label){0}), gains[*place] / total, axis,
        (const char *[]){number_percent_label(gains[*place] / total).text, splits.text, NULL});
  }
  page_add_scale(at->page, axis);
  text_add(at->page, "</table>\n");
}

/* ---- Partial dependence ---- */

/* On the link's scale. */
static double change(const Explanation *at, const Dependence *plot, size_t shown, size_t cell) {
  return at->link.slopes[at->outputs[shown]] * plot->changes[shown * plot->cell_count + cell];
}

static const char *scale_name(const Explanation *at) {
  static const char *const names[LINK_COUNT] = {[LINK_IDENTITY] = "change in the prediction",
                                                [LINK_LOG] = "change in the prediction's log",
                                                [LINK_LOGIT] = "change in the log-odds",
                                                [LINK_SOFTMAX] = "change in the class's logit"};
  return at->has_link ? names[at->link.kind] : "change in the model's output";
}

static void describe_missing(const Explanation *at, const Dependence *plot, Panel panel,
                             Text *remark) {
  text_add(remark, "The change for a missing cell:");
  for (size_t shown = panel.first, end = shown + panel.count; shown < end; shown++)
    text_add(remark, " %s%s%s%s",
             number_label(change(at, plot, shown, plot->cell_count - 1), DIGITS).text,
             panel.count > 1 ? " for " : "", panel.count > 1 ? at->output_names[shown] : "",
             shown + 1 < end ? ";" : ".");
}

/* A number's axis, on which a cell lies at `start` + `unit` * cell. */
typedef struct {
  Axis axis;
  double start, unit;
  double low, high; /* the cells at which its curves start and end */
} Ruler;

/* The trees do not know a column's range, so a curve goes a little past its thresholds. */
static Ruler ruler_for(const Dependence *plot, Text *name) {
  const EnsembleFeature *feature = plot->feature;
  bool has_steps = plot->cell_count > 2;
  double low = has_steps ? plot->cells[1] : 0,
         high = has_steps ? plot->cells[plot->cell_count - 2] : 0,
         margin = high > low                     ? (high - low) / 25
                  : low == 0 || feature->is_date ? 1
                                                 : fabs(low);
  low = low > 0 ? fmax(low - margin, 0) : low - margin;
  high += margin;
  Ruler ruler = {.start = feature->origin, .unit = 1, low, high};
  if (feature->is_date && high - low > 2 * days_in_year) {
    ruler.unit = 1 / days_in_year;
    ruler.start = 1970 + feature->origin * ruler.unit;
    ruler.axis = axis_of_years(ruler.start + low * ruler.unit, ruler.start + high * ruler.unit);
  } else if (feature->is_date) {
    ruler.axis = axis_of_dates(ruler.start + low, ruler.start + high);
  } else {
    if (high - low < 1e-3 * fabs(feature->origin)) { /* a tick would need too many digits */
      text_add(name, " %s %.15g", feature->origin > 0 ? "\u2212" : "+", fabs(feature->origin));
      ruler.start = 0;
    }
    ruler.axis = axis_covering(NULL, ruler.start + low, ruler.start + high);
  }
  return ruler;
}

static bool add_curves(Explanation *at, const Dependence *plot, Panel panel, const char *title,
                       Error *error) {
  size_t count = plot->cell_count;
  Stair *steps = arena_allocate(&at->arena, panel.count * count, sizeof *steps, error);
  if (steps == NULL) return false;
  Text name = {0}, remark = {0};
  text_add(&name, "%s", title);
  describe_missing(at, plot, panel, &remark);
  Ruler ruler = ruler_for(plot, &name);
  Stairs all[MOST_OUTPUTS];
  for (size_t i = 0; i < panel.count; i++) {
    all[i] = (Stairs){at->output_names[panel.first + i], steps + i * count, count};
    for (size_t step = 0; step < count; step++) {
      bool is_last = step + 1 == count;
      double cell = step == 0 ? ruler.low : is_last ? ruler.high : plot->cells[step];
      all[i].steps[step] = (Stair){ruler.start + ruler.unit * cell,
                                   .heights = {change(at, plot, panel.first + i, step - is_last)}};
    }
  }
  Chart chart = {title,
                 arena_take(&at->arena, text_finish(&remark, error), error),
                 arena_take(&at->arena, text_finish(&name, error), error),
                 scale_name(at),
                 ruler.axis,
                 panel.axis,
                 .lacks_bands = true};
  if (chart.remark == NULL || chart.x_name == NULL) return false;
  page_add_stairs(at->page, &chart, all, panel.count);
  return true;
}

static bool add_bars(Explanation *at, const Dependence *plot, Panel panel, const char *title,
                     Error *error) {
  size_t levels = plot->feature->level_count, places[MOST_LEVELS];
  double *sizes = arena_allocate(&at->arena, levels, sizeof *sizes, error);
  if (sizes == NULL) return false;
  for (size_t level = 0; level < levels; level++)
    for (size_t i = 0; i < panel.count; i++)
      sizes[level] = fmax(sizes[level], fabs(change(at, plot, panel.first + i, level)));
  size_t count = rank(sizes, levels, places, MOST_LEVELS);
  sort_sizes(places, count);
  text_add(at->page, "<figure class=\"levels\">");
  page_add(at->page, "figcaption", title);
  text_add(at->page, "<table>\n");
  for (const size_t *level = places; level < places + count; level++) {
    double changes[MOST_OUTPUTS] = {0};
    for (size_t i = 0; i < panel.count; i++) changes[i] = change(at, plot, panel.first + i, *level);
    page_add_bars(at->page, plot->feature->levels[*level], changes, panel.count, panel.axis,
                  panel.count == 1 ? number_label(changes[0], DIGITS).text : NULL);
  }
  page_add_scale(at->page, panel.axis);
  text_add(at->page, "</table>\n");
  for (size_t i = 0; panel.count > 1 && i < panel.count; i++)
    page_add_key(at->page, i, at->output_names[panel.first + i]);
  Text remark = {0};
  text_add(&remark, "Each bar is the %s. ", scale_name(at));
  if (count < levels)
    text_add(&remark, "These are the %zu of the %zu levels that change it most. ", count, levels);
  describe_missing(at, plot, panel, &remark);
  const char *words = arena_take(&at->arena, text_finish(&remark, error), error);
  if (words == NULL) return false;
  page_add(at->page, "p", words);
  text_add(at->page, "</figure>\n");
  return true;
}

static void add_scale(const Explanation *at, Panel panel) {
  static const char *const scales[LINK_COUNT] = {
      [LINK_IDENTITY] = "the prediction, in the label's own units",
      [LINK_LOG] = "the natural log of the prediction, so a rise of 0.69 doubles the prediction",
      [LINK_LOGIT] = "the log-odds, so a rise of 0.69 doubles the odds",
      [LINK_SOFTMAX] = "each class's logit, so a rise of 0.69 doubles its odds against the rest"};
  text_add(at->page, "<p>The scale is that of %s. Zero stands for its average, which is",
           at->has_link ? scales[at->link.kind]
                        : "the model's output, before the task makes a prediction of it");
  for (size_t i = 0; i < panel.count; i++) {
    size_t output = at->outputs[panel.first + i];
    double mean = at->link.slopes[output] * at->totals.means[output] + at->link.shifts[output];
    text_add(at->page, "%s %s for ",
             i == 0                ? ""
             : i + 1 < panel.count ? ","
                                   : " and",
             number_label(mean, DIGITS + 1).text);
    page_add_quoted(at->page, at->output_names[panel.first + i]);
  }
  text_add(at->page, ".</p>\n");
}

/* All its plots have one scale, so that they can be compared. */
static bool add_panel(Explanation *at, Panel panel, Error *error) {
  const Dependence *plots = at->plots, *end = plots + at->plot_count;
  double low = 0, high = 0;
  for (const Dependence *plot = plots; plot < end; plot++)
    for (size_t shown = panel.first; shown < panel.first + panel.count; shown++)
      for (size_t cell = 0; cell + 1 < plot->cell_count; cell++) {
        low = fmin(low, change(at, plot, shown, cell));
        high = fmax(high, change(at, plot, shown, cell));
      }
  panel.axis = axis_covering(NULL, low, high);
  add_scale(at, panel);
  for (const Dependence *plot = plots; plot < end; plot++) {
    Label room;
    const char *title =
        feature_name(&at->ensemble, (size_t)(plot->feature - at->ensemble.features), &room);
    if (!(plot->feature->level_count > 0 ? add_bars : add_curves)(at, plot, panel, title, error))
      return false;
  }
  return true;
}

/* One tree that serves two classes is for the second, which has the last name. */
static void choose_outputs(Explanation *at) {
  size_t count = at->ensemble.output_count;
  Names names = at->predictor->task->output_names;
  at->output_count = rank(at->totals.by_output, count, at->outputs, MOST_OUTPUTS);
  sort_sizes(at->outputs, at->output_count);
  for (size_t i = 0; i < at->output_count; i++) {
    const char *name = names.count > 1 && names.count >= count
                           ? names.items[names.count - count + at->outputs[i]]
                       : count == 1 ? at->predictor->dataset->label_name
                                    : NULL;
    at->output_names[i] = name_or_place(name, "output", at->outputs[i], &at->output_places[i]);
  }
}

static bool share_units(const Explanation *at) {
  const double *slopes = at->link.slopes;
  for (size_t i = 1; i < at->output_count; i++)
    if (fabs(slopes[at->outputs[i]] - slopes[at->outputs[0]]) > 1e-4 * fabs(slopes[at->outputs[0]]))
      return false;
  return true;
}

static bool add_dependence(Explanation *at, Error *error) {
  choose_outputs(at);
  for (size_t i = 0; i < at->ranked_count && i < MOST_PLOTS; i++)
    if (at->totals.by_feature[at->ranking[i]] > 0)
      at->plots[at->plot_count++].feature = &at->ensemble.features[at->ranking[i]];
  if (!link_find(at->predictor, &at->ensemble, &at->arena, &at->link, &at->has_link, error) ||
      !dependences_find(&at->ensemble, at->outputs, at->output_count, at->plots, at->plot_count,
                        &at->arena, error))
    return false;
  text_add(at->page,
           "<h3>Partial dependence</h3>\n<p>Each plot shows how the model's answer moves with one "
           "feature, on average over the others. That is what the model does, and need not be a "
           "cause. The averages follow the rows that took each branch, so they are estimates where "
           "features are related.");
  if (at->plot_count < at->ensemble.feature_count)
    text_add(at->page, " The plots are for the most important %zu of the %zu features.",
             at->plot_count, at->ensemble.feature_count);
  if (at->output_count < at->ensemble.output_count)
    text_add(at->page, " They show the %zu of the %zu %s whose trees gained most.",
             at->output_count, at->ensemble.output_count,
             at->link.kind == LINK_SOFTMAX ? "classes" : "outputs");
  text_add(at->page, "</p>\n");
  size_t step = share_units(at) ? at->output_count : 1;
  for (size_t first = 0; first < at->output_count; first += step)
    if (!add_panel(at, (Panel){first, .count = step}, error)) return false;
  return true;
}

static bool explain(Explanation *at, bool is_private, Error *error) {
  if (!ensemble_add_up(&at->ensemble, &at->arena, &at->totals, error)) return false;
  double total = 0;
  for (size_t i = 0; i < at->ensemble.output_count; i++) total += at->totals.by_output[i];
  text_add(at->page, "<h2>What has the model learned?</h2>\n");
  if (total == 0) {
    text_add(at->page, "<p>No split gained anything, so no feature has an importance.</p>\n");
    return true;
  }
  text_add(at->page, "<p>These figures are worked out from the trees, and need no rows.%s</p>\n",
           is_private
               ? " So the epsilon covers them, and they share the trees' noise. Averages weigh "
                 "each row by its loss's curvature, so rows that are hard to call count for more."
               : "");
  add_importance(at, total);
  return add_dependence(at, error);
}

bool report_add_trees(Text *page, const Predictor *predictor, bool is_private, Error *error) {
  Explanation at = {.page = page, .predictor = predictor};
  const Type *type = computation_type(predictor->outputs)->parameter->fields[0].type;
  bool ok = model_view_trees("model.safetensors", predictor->model, type, predictor->dataset,
                             &at.arena, &at.ensemble, error);
  if (ok && at.ensemble.features != NULL) {
    ok = explain(&at, is_private, error);
  } else if (!ok &&
             error->status == HANSA_DATA_ERROR) { /* the rest of the report is still of use */
    text_add(page, "<h2>What has the model learned?</h2>\n<p>The report cannot say, since ");
    page_add_text(page, error->message);
    text_add(page, ".</p>\n");
    *error = (Error){0};
    ok = true;
  }
  arena_destroy(&at.arena);
  return ok;
}
