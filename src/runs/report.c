#include "runs/report.h"

#include "base/file.h"
#include "compiler/audit.h"
#include "data/summary.h"
#include "render/page.h"
#include "runs/history.h"
#include "runs/record.h"

enum { SCORED_CLIENTS = 200, SCORED_TRAINING_ROWS = 50, BINS = 10, COLOURED_CLASSES = 10 };

static void add_summary(Text *page, const Report *report) {
  const Dataset *dataset = report->training->clients.dataset;
  text_add(page, "<p>%zu rounds, each with up to %zu of %zu %s.", report->training->round,
           report->cohort_size, dataset->client_count, dataset->is_remote ? "sites" : "clients");
  if (!dataset->is_remote && !report->folder->is_private)
    text_add(page, " %zu training and %zu test examples.", dataset->train.count,
             dataset->test.count);
  text_add(page, "</p>\n<table><tr>");
  const HansaMetric *first = report->metrics->items + FIRST_MEASURE,
                    *end = report->metrics->items + report->metrics->known;
  for (const HansaMetric *at = first; at < end; at++)
    if (metric_is_shown(at)) page_add(page, "td", metric_title(at->name).text);
  text_add(page, "</tr><tr style=\"font-size:1.4em\">");
  for (const HansaMetric *at = first; at < end; at++)
    if (metric_is_shown(at)) page_add(page, "th", metric_display(at->name, at->value).text);
  text_add(page, "</tr></table>\n");
}

static void add_baselines(Text *page, const Baselines *baselines) {
  const char *names[] = {"federated", "all rows pooled", "each client alone"};
  double scores[] = {baselines->federated, baselines->pooled, baselines->alone},
         most = fmax(scores[0], fmax(scores[1], scores[2]));
  text_add(page,
           "<h2>Was federating worth it?</h2><p>Test %s, on all the test rows. The last is the "
           "mean of %zu clients.</p><table>\n",
           baselines->metric, baselines->lone_count);
  for (size_t i = 0; i < COUNT_OF(scores); i++)
    page_add_bar(page, names[i], &(double){scores[i] / most}, 1,
                 metric_display(baselines->metric, scores[i]).text);
  text_add(page, "</table>\n");
}

static bool add_curves(Text *page, const Report *report, Error *error) {
  Arena arena = {0};
  History history;
  bool ok = history_read(report->folder->paths[RUN_METRICS], report->training->round, &arena,
                         &history, error);
  page_add(page, "h2", "Learning curves");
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

typedef struct {
  const char *metric, *ids[SCORED_CLIENTS];
  double scores[SCORED_CLIENTS], least, most;
  size_t count;
} Spread;

static bool measure_spread(const Training *training, Spread *spread, Error *error) {
  Predictor predictor = training_predictor(training);
  const Dataset *dataset = predictor.dataset;
  const Rows *rows = dataset->test.ranges != NULL ? &dataset->test : &dataset->train;
  size_t count = dataset->client_count < SCORED_CLIENTS ? dataset->client_count : SCORED_CLIENTS;
  for (size_t i = 0; i < count; i++) {
    size_t client = i * dataset->client_count / count;
    RowRange range = rows->ranges[client];
    if (rows == &dataset->train && range.count > SCORED_TRAINING_ROWS)
      range.count = SCORED_TRAINING_ROWS;
    Scores scores;
    if (!scores_measure(&predictor, rows, range, &scores, error)) return false;
    HansaMetric score = scores_main(&scores);
    spread->metric = score.name;
    if (!isfinite(score.value)) continue;
    spread->least = fmin(spread->least, score.value);
    spread->most = fmax(spread->most, score.value);
    spread->ids[spread->count] = dataset->client_ids[client];
    spread->scores[spread->count++] = score.value;
  }
  return true;
}

static void add_histogram(Text *page, const Spread *spread) {
  double counts[BINS] = {0}, tallest = 0, width = (spread->most - spread->least) / BINS;
  for (size_t i = 0; i < spread->count; i++) {
    size_t bin =
        width > 0 ? (size_t)fmin((spread->scores[i] - spread->least) / width, BINS - 1) : 0;
    tallest = fmax(tallest, ++counts[bin]);
  }
  for (int bin = 0; bin < (width > 0 ? BINS : 1); bin++) {
    char range[100], remark[40];
    snprintf(range, sizeof range, "%.40s to %.40s",
             metric_display(spread->metric, spread->least + bin * width).text,
             metric_display(spread->metric, spread->least + (bin + 1) * width).text);
    snprintf(remark, sizeof remark, "%.0f", counts[bin]);
    page_add_bar(page, range, &(double){counts[bin] / tallest}, 1, remark);
  }
}

static bool add_spread(Text *page, const Training *training, Error *error) {
  Spread spread = {"score", .least = INFINITY, .most = -INFINITY};
  if (!measure_spread(training, &spread, error)) return false;
  text_add(
      page,
      "<h2>Spread over clients</h2><p>The final model's %s at %zu clients, on %s.</p><table>\n",
      spread.metric, spread.count,
      training->clients.dataset->test.ranges != NULL
          ? "their own test rows"
          : "their first training rows, as they have no test rows of their own");
  if (spread.count > LISTED_CLIENTS) add_histogram(page, &spread);
  for (size_t i = 0; spread.count <= LISTED_CLIENTS && i < spread.count; i++)
    page_add_bar(page, spread.ids[i], &(double){spread.scores[i] / spread.most}, 1,
                 metric_display(spread.metric, spread.scores[i]).text);
  text_add(page, "</table>\n");
  return true;
}

/* The last colour stands for all the remaining classes. */
static void add_class_mix(Text *page, const Dataset *dataset, size_t client, const char *remark) {
  double shares[COLOURED_CLASSES] = {0};
  RowRange range = dataset->train.ranges[client];
  for (size_t i = 0; i < range.count; i++) {
    int32_t room,
        label = *(const int32_t *)dataset_labels(dataset, &dataset->train, range.first + i, &room);
    shares[label < COLOURED_CLASSES ? label : COLOURED_CLASSES - 1] += 1.0 / range.count;
  }
  page_add_bar(page, dataset->client_ids[client], shares, COLOURED_CLASSES, remark);
}

static bool add_skew(Text *page, const Dataset *dataset, Error *error) {
  DataSummary summary;
  if (!data_summarise(dataset, &summary, error)) return false;
  memory_free(summary.class_counts);
  bool classes = dataset->label_encoding == ENCODING_CLASS;
  text_add(page,
           "<h2>Label skew</h2><p>%.2f, where 0 is the same labels at every client, and 1 is no "
           "overlap. The largest clients:</p><table>\n",
           summary.skew);
  for (const ClientSummary *client = summary.listed; client < summary.listed + summary.listed_count;
       client++) {
    char remark[100];
    snprintf(remark, sizeof remark,
             client->labels.count > 0 ? "%zu rows, mean label %.4g" : "%zu rows", client->size,
             client->labels.mean);
    if (classes)
      add_class_mix(page, dataset, client->client, remark);
    else
      page_add_bar(page, dataset->client_ids[client->client],
                   &(double){(double)client->size / (double)summary.largest}, 1, remark);
  }
  text_add(page, "</table><p>\n");
  for (size_t i = 0; classes && i < dataset->class_count && i < COLOURED_CLASSES; i++)
    page_add_key(page, i,
                 i + 1 == COLOURED_CLASSES && dataset->class_count > COLOURED_CLASSES
                     ? "the others"
                     : dataset->class_names[i]);
  text_add(page, "</p>\n");
  return true;
}

static Label byte_label(double bytes) {
  static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB"};
  size_t unit = 0;
  for (; bytes >= 999.5 && unit + 1 < COUNT_OF(units); unit++) bytes /= 1000;
  Label label;
  snprintf(label.text, sizeof label.text, "%.3g %s", bytes, units[unit]);
  return label;
}

static bool add_traffic(Text *page, const Report *report) {
  TrainingProgram *program = report->training->program;
  Audit audit;
  if (!audit_create(&program->compilation.builder, training_lambda(program, TRAINING_NEXT), &audit))
    return false;
  text_add(page, "<h2>Traffic</h2><table><tr><th></th><th>one client, one round</th><th>the whole "
                 "run, at most</th></tr>\n");
  for (int up = 0; up < 2; up++) {
    double bytes = (double)audit_bytes(&audit, !up);
    text_add(
        page, "<tr><td>%s the clients</td><td>%s</td><td>%s</td></tr>\n", up ? "from" : "to",
        byte_label(bytes).text,
        byte_label(bytes * (double)report->cohort_size * (double)report->training->round).text);
  }
  text_add(page, "</table>\n");
  return true;
}

static bool add_command(Text *page, const json_object *record, Error *error) {
  Text built = {0};
  record_add_command(record, &built);
  if (record_option(record, "data") == NULL) text_add(&built, " --workers SITES");
  char *command = text_finish(&built, error);
  if (command == NULL) return false;
  page_add(page, "h2", "To repeat this run");
  page_add(page, "pre", command);
  text_add(page, "<p>Made by Hansa %s.</p>\n", HANSA_VERSION);
  memory_free(command);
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
  if (report->baselines != NULL) add_baselines(&page, report->baselines);
  const Dataset *dataset = report->training->clients.dataset;
  bool ok = add_curves(&page, report, error) &&
            (dataset->is_remote || report->folder->is_private ||
             (add_spread(&page, report->training, error) &&
              (!dataset_has_one_label(dataset) || add_skew(&page, dataset, error)))) &&
            add_traffic(&page, report) && add_command(&page, report->folder->record, error);
  page_end(&page);
  ok = ok && file_replace_text(report->folder->paths[RUN_REPORT], &page, error);
  memory_free(page.items);
  return ok;
}
