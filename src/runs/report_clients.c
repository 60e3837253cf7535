#include "runs/report_clients.h"

#include <math.h>
#include <stdio.h>

#include "data/cells/number.h"
#include "data/summary.h"
#include "learning/scores.h"
#include "render/metric_text.h"
#include "render/page.h"

enum { SCORED_CLIENTS = 1000, UNFOLDED_CLIENTS = 25, MOST_BINS = 12 };
/* For clients with no test rows of their own. */
enum { SAMPLED_CLIENTS = 200, SAMPLED_ROWS = 50 };

typedef struct {
  const char *id;
  size_t row_count;
  double score; /* NaN if it has none */
} ClientScore;

typedef struct {
  const char *metric;
  bool is_on_test;
  uint32_t sampled_rows; /* of each client, or 0 for all */
  ClientScore *items;    /* evenly spread, if there are too many */
  size_t count;
  double least, most;
} ClientScores;

static bool score_clients(const Predictor *predictor, ClientScores *all, Error *error) {
  const Dataset *dataset = predictor->dataset;
  const Rows *rows = all->is_on_test ? &dataset->test : &dataset->train;
  for (size_t i = 0; i < all->count; i++) {
    size_t client = i * dataset->client_count / all->count;
    RowRange range = rows->ranges[client];
    if (all->sampled_rows > 0 && range.count > all->sampled_rows) range.count = all->sampled_rows;
    Scores scores;
    if (!scores_measure(predictor, rows, range, &scores, error)) return false;
    HansaMetric score = scores_main(&scores);
    if (!isfinite(score.value)) score.value = NAN;
    all->metric = score.name;
    all->least = fmin(all->least, score.value);
    all->most = fmax(all->most, score.value);
    all->items[i] = (ClientScore){dataset->client_ids[client], range.count, score.value};
  }
  return true;
}

static void add_histogram(Text *page, const ClientScores *all) {
  Axis edges = axis_covering(all->metric, all->least, all->most);
  int bins = axis_step_count(edges);
  double counts[MOST_BINS] = {0}, tallest = 0;
  for (const ClientScore *client = all->items; client < all->items + all->count; client++) {
    if (isnan(client->score)) continue;
    /* A score on an edge belongs above it, however either was rounded. */
    double place = floor(axis_share(edges, client->score) * bins + 1e-6);
    tallest = fmax(tallest, ++counts[(size_t)fmax(fmin(place, bins - 1), 0)]);
  }
  Axis axis = axis_of_counts(tallest);
  text_add(page, "<table id=\"spread\"><tr>");
  page_add(page, "th", metric_title(all->metric).text);
  text_add(page, "<th></th><th>clients</th></tr>\n");
  for (int bin = 0; bin < bins; bin++) {
    char range[100];
    snprintf(range, sizeof range, "%.40s to %s%.40s", axis_label(edges, bin).text,
             bin + 1 < bins ? "under " : "", axis_label(edges, bin + 1).text);
    page_add_bar(page, range, counts[bin], axis,
                 (const char *[]){number_spell(counts[bin]).text, NULL});
  }
  page_add_scale(page, axis);
  text_add(page, "</table>\n");
}

static void add_list(Text *page, const ClientScores *all) {
  Axis axis = axis_from_zero(all->metric, all->least, all->most);
  text_add(page, "<table id=\"clients\"><tr><th>client</th><th></th>");
  page_add(page, "th", metric_title(all->metric).text);
  text_add(page, "<th>%s rows</th></tr>\n", all->is_on_test ? "test" : "training");
  for (const ClientScore *client = all->items; client < all->items + all->count; client++)
    page_add_bar(page, client->id, client->score, axis,
                 (const char *[]){metric_display(all->metric, client->score).text,
                                  number_spell((double)client->row_count).text, NULL});
  page_add_scale(page, axis);
  text_add(page, "</table>\n");
}

static void add_scores(Text *page, const ClientScores *all, size_t client_count) {
  text_add(page, "<h2>Each client's score</h2>\n<p>This is the final model's ");
  page_add_text(page, metric_title(all->metric).text);
  if (all->is_on_test)
    text_add(page, " on each client's own test rows; a score from a few rows can be far off by "
                   "chance.");
  else if (all->sampled_rows == 0)
    text_add(page, " on each client's training rows, as the clients have no test rows of their "
                   "own, so it flatters the model.");
  else
    text_add(page,
             " on up to %u of each client's training rows, as the clients have no test rows of "
             "their own, so it flatters the model.",
             all->sampled_rows);
  if (all->count < client_count)
    text_add(page, " It is for an even sample of %zu of the %zu clients.", all->count,
             client_count);
  text_add(page, "</p>\n");
  bool is_folded = all->count > UNFOLDED_CLIENTS;
  if (is_folded && all->least <= all->most) add_histogram(page, all);
  if (is_folded) text_add(page, "<details><summary>List the %zu clients</summary>\n", all->count);
  add_list(page, all);
  if (is_folded) text_add(page, "</details>\n");
}

/* The last colour stands for all the remaining classes. */
static void add_class_mix(Text *page, const Dataset *dataset, size_t client) {
  double shares[PAGE_COLOURS] = {0};
  RowRange range = dataset->train.ranges[client];
  for (size_t i = 0; i < range.count; i++) {
    int32_t room,
        label = *(const int32_t *)dataset_labels(dataset, &dataset->train, range.first + i, &room);
    shares[label < PAGE_COLOURS ? label : PAGE_COLOURS - 1] += 1.0 / range.count;
  }
  page_add_shares(page, dataset->client_ids[client], shares, PAGE_COLOURS,
                  number_spell(range.count).text);
}

static void add_class_mixes(Text *page, const Dataset *dataset, const DataSummary *summary) {
  text_add(page, "<table id=\"labels\"><tr><th>client</th><th>share of each class</th>"
                 "<th>training rows</th></tr>\n");
  for (size_t i = 0; i < summary->listed_count; i++)
    add_class_mix(page, dataset, summary->listed[i].client);
  page_add_scale(page, axis_from_zero("accuracy", 0, 1));
  text_add(page, "</table><p>\n");
  for (size_t i = 0; i < dataset->class_count && i < PAGE_COLOURS; i++)
    page_add_key(page, i,
                 i + 1 == PAGE_COLOURS && dataset->class_count > PAGE_COLOURS
                     ? "the others"
                     : dataset->class_names[i]);
  text_add(page, "</p>\n");
}

/* A text has no mean label, so its bars are the clients' sizes. */
static void add_label_means(Text *page, const Dataset *dataset, const DataSummary *summary) {
  bool has_means = summary->labels.count > 0;
  double values[LISTED_CLIENTS], least = 0, most = 0;
  for (size_t i = 0; i < summary->listed_count; i++) {
    values[i] = has_means ? summary->listed[i].labels.mean : (double)summary->listed[i].size;
    least = fmin(least, values[i]);
    most = fmax(most, values[i]);
  }
  Axis axis = has_means ? axis_from_zero("", least, most) : axis_of_counts(most);
  text_add(page, "<table id=\"labels\"><tr><th>client</th><th></th>%s<th>rows</th></tr>\n",
           has_means ? "<th>mean label</th>" : "");
  for (size_t i = 0; i < summary->listed_count; i++) {
    Label mean = metric_display("", values[i]);
    Spelling size = number_spell((double)summary->listed[i].size);
    const char *remarks[] = {mean.text, size.text, NULL};
    page_add_bar(page, dataset->client_ids[summary->listed[i].client], values[i], axis,
                 remarks + !has_means);
  }
  page_add_scale(page, axis);
  text_add(page, "</table>\n");
}

static bool add_skew(Text *page, const Dataset *dataset, Error *error) {
  DataSummary summary;
  if (!data_summarise(dataset, &summary, error)) return false;
  memory_free(summary.class_counts);
  text_add(
      page,
      "<h2>How the clients' labels differ</h2>\n<p>The label skew is %.2f, where 0 is the same "
      "labels at every client, and 1 is no overlap.%s</p>\n",
      summary.skew,
      summary.listed_count < dataset->client_count ? " These are the largest clients." : "");
  (dataset->label_encoding == ENCODING_CLASS ? add_class_mixes : add_label_means)(page, dataset,
                                                                                  &summary);
  return true;
}

bool report_add_clients(Text *page, const Predictor *predictor, Error *error) {
  const Dataset *dataset = predictor->dataset;
  ClientScores all = {"score", dataset->test.ranges != NULL && dataset->test.count > 0,
                      .least = INFINITY, .most = -INFINITY};
  if (!all.is_on_test && !dataset->batch.compares_rows)
    all.sampled_rows = (uint32_t)batch_columns_test_rows(&dataset->batch, SAMPLED_ROWS);
  size_t most = all.is_on_test ? SCORED_CLIENTS : SAMPLED_CLIENTS;
  all.count = dataset->client_count < most ? dataset->client_count : most;
  bool ok = (all.items = memory_allocate(all.count, sizeof *all.items, error)) != NULL &&
            score_clients(predictor, &all, error);
  if (ok) add_scores(page, &all, dataset->client_count);
  memory_free(all.items);
  return ok && (!dataset_has_one_label(dataset) || add_skew(page, dataset, error));
}
