#include "runs/report.h"

#include "base/file.h"
#include "render/page.h"
#include "runs/metrics/history.h"
#include "runs/metrics/traffic.h"
#include "runs/record.h"
#include "runs/report_clients.h"
#include "runs/report_model.h"
#include "runs/trees/report_trees.h"

static void add_convergence(Text *page, const json_object *record) {
  json_object *converged = json_object_object_get(record, "converged");
  if (!json_object_is_type(converged, json_type_boolean)) return;
  text_add(page, json_object_get_boolean(converged)
                     ? "<p>Training converged, so more rounds would change the model little.</p>\n"
                     : "<p><strong>Training had not converged when it stopped</strong>, so more "
                       "rounds may still change the model and these figures.</p>\n");
}

static void add_best_round(Text *page, const json_object *record) {
  json_object *best = json_object_object_get(record, "best_round");
  if (best != NULL)
    text_add(page,
             "<p>The model is that of round %d, whose test loss was lowest. The test rows chose "
             "it, so its scores on them are a little too good.</p>\n",
             json_object_get_int(best));
}

static void add_summary(Text *page, const Report *report) {
  const Dataset *dataset = report->training->clients.dataset;
  text_add(page, "<p>%zu rounds, each with up to %zu of %zu %s.", report->training->round,
           report->cohort_size, dataset->client_count, dataset->is_remote ? "sites" : "clients");
  if (!dataset->is_remote && !report->folder->is_private)
    text_add(page, " %zu training and %zu test examples.", dataset->train.count,
             dataset->test.count);
  text_add(page, "</p>\n");
  if (dataset->label_name != NULL && dataset->labels_per_row == 1) {
    text_add(page, "<p>The model predicts <strong>");
    page_add_text(page, dataset->label_name);
    text_add(page, "</strong>.</p>\n");
  }
  add_convergence(page, report->folder->record);
  add_best_round(page, report->folder->record);
  text_add(page, "<table><tr>");
  const HansaMetric *first = report->metrics->items + FIRST_MEASURE,
                    *end = report->metrics->items + report->metrics->known;
  for (const HansaMetric *at = first; at < end; at++)
    if (metric_is_shown(at)) page_add(page, "td", metric_title(at->name).text);
  text_add(page, "</tr><tr style=\"font-size:1.4em\">");
  for (const HansaMetric *at = first; at < end; at++)
    if (metric_is_shown(at)) page_add(page, "th", metric_display(at->name, at->value).text);
  text_add(page, "</tr></table>\n");
}

static void add_baselines(Text *page, const Baselines *baselines, bool compares_rows) {
  const char *names[] = {"federated",
                         compares_rows ? "all rows pooled, with no strata" : "all rows pooled",
                         "each client alone"};
  double scores[] = {baselines->federated, baselines->pooled, baselines->alone},
         least = fmin(scores[0], fmin(scores[1], scores[2]));
  Axis axis = axis_from_zero(baselines->metric, least, fmax(scores[0], fmax(scores[1], scores[2])));
  text_add(page, "<h2>Was federating worth it?</h2>\n<p>This is the ");
  page_add_text(page, metric_title(baselines->metric).text);
  text_add(
      page,
      " on all the test rows, beside that of a model trained on all rows in one place, and the "
      "mean for %zu clients that each trained alone.</p><table id=\"federating\">\n",
      baselines->lone_count);
  for (size_t i = 0; i < COUNT_OF(scores); i++)
    page_add_bar(page, names[i], scores[i], axis,
                 (const char *[]){metric_display(baselines->metric, scores[i]).text, NULL});
  page_add_scale(page, axis);
  text_add(page, "</table>\n");
}

static bool add_curves(Text *page, const Report *report, Error *error) {
  Arena arena = {0};
  History history;
  bool ok = history_read(report->folder->paths[RUN_METRICS], report->training->round, &arena,
                         &history, error);
  page_add(page, "h2", "Learning curves");
  bool has_loss = ok && history_find(&history, "train_loss") < history.column_count;
  text_add(page, "<p>Each chart follows one measure over the rounds of training.%s</p>\n",
           has_loss ? " A loss is the error that training lowers, and one that has flattened has "
                      "little more to gain."
                    : "");
  for (size_t i = FIRST_MEASURE; ok && i < history.column_count; i++) {
    Curve curve;
    ok = history_curve(&history, 1, history.names[i], &arena, &curve, error);
    Extent extent = ok ? curves_extent(&curve, 1) : (Extent){0};
    if (ok && curve.count > 0 && metric_is_shown(&(HansaMetric){curve.name, extent.high}))
      page_add_curves(page, curve.name, &curve, 1);
  }
  arena_destroy(&arena);
  return ok;
}

/* These parts need the rows themselves. */
static bool add_findings(Text *page, const Report *report, const Predictor *predictor,
                         Error *error) {
  static const char parts[] = "baseline, AUC, precision and recall, calibration, confusion matrix";
  if (report->folder->is_private) {
    text_add(page,
             "<h2>How good is the model?</h2>\n<p>This run is private, so the report has no %s or "
             "score for each client. They would be exact, and the epsilon would not cover them. "
             "<code>hansa eval</code> scores the model on rows that may be shown.</p>\n",
             parts);
    return true;
  }
  if (report->training->clients.dataset->is_remote) {
    text_add(
        page,
        "<h2>How good is the model?</h2>\n<p>The rows stayed at the sites, and the scores above "
        "are the totals that they gave. So the report has no %s or score for each site. "
        "<code>hansa eval</code> scores the model wherever there are rows.</p>\n",
        parts);
    return true;
  }
  return report_add_model(page, predictor, error) && report_add_clients(page, predictor, error);
}

static bool add_traffic(Text *page, const Report *report) {
  Traffic traffic;
  if (!traffic_find(&traffic, report->training->program)) return false;
  text_add(page, "<h2>Traffic</h2>\n<p>This is how much the server and the clients send each other "
                 "in training.");
  if (traffic.exchanges > 1)
    text_add(page, " A round takes %.0f exchanges, each a trip to the clients and back.",
             traffic.exchanges);
  text_add(page, "</p><table><tr><th></th><th>one client, one round</th><th>the whole "
                 "run, at most</th></tr>\n");
  for (int up = 0; up < 2; up++) {
    double bytes = up ? traffic.sent : traffic.received;
    text_add(
        page, "<tr><td>%s the clients</td><td>%s</td><td>%s</td></tr>\n", up ? "from" : "to",
        byte_label(bytes).text,
        byte_label(bytes * (double)report->cohort_size * (double)report->training->round).text);
  }
  text_add(page, "</table>\n");
  return true;
}

bool report_write(const Report *report, Error *error) {
  Text page = {0};
  page_begin(&page, report->folder->path);
  add_summary(&page, report);
  const json_object *privacy = json_object_object_get(report->folder->record, "privacy");
  if (privacy != NULL) page_add(&page, "p", json_member_text(privacy, "statement"));
  if (report->metrics->withheld != NULL) page_add(&page, "h2", "Withheld by the sites");
  for (size_t i = 0; i < json_count(report->metrics->withheld); i++)
    page_add(&page, "p", json_object_get_string(json_item(report->metrics->withheld, i)));
  Predictor predictor = training_predictor(report->training);
  bool ok = add_findings(&page, report, &predictor, error) &&
            report_add_trees(&page, &predictor, report->folder->is_private, error);
  if (report->baselines != NULL)
    add_baselines(&page, report->baselines, report->training->clients.dataset->batch.compares_rows);
  ok = ok && add_curves(&page, report, error) && add_traffic(&page, report) &&
       record_add_to_page(report->folder->record, "train", report->flags, &page, error);
  page_end(&page);
  ok = ok && file_replace_text(report->folder->paths[RUN_REPORT], &page, error);
  memory_free(page.items);
  return ok;
}
