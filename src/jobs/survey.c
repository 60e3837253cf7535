#include "jobs/survey.h"

#include <stdlib.h>

#include "base/memory.h"

/* The labels of some rows. `present` lists the classes met, so clearing costs no more than adding.
 */
typedef struct {
  size_t *counts, *present;
  size_t present_count, total;
  Moments moments;
} Mix;

static void add_run(const Dataset *dataset, const Rows *rows, Run run, Mix *mix) {
  for (size_t i = 0; i < run.count; i++) {
    int32_t room;
    const void *labels = rows_labels(rows, run.first + i, dataset->labels_per_row, &room);
    if (labels == NULL) return;
    if (dataset->task == TASK_REGRESSION) {
      moments_add(&mix->moments,
                  *(const float *)labels * dataset->label_scale + dataset->label_mean);
      continue;
    }
    const int32_t *classes = labels;
    for (size_t j = 0; j < dataset->labels_per_row && classes[j] != NO_CLASS; j++, mix->total++)
      if (mix->counts[classes[j]]++ == 0) mix->present[mix->present_count++] = (size_t)classes[j];
  }
}

static void list_if_large(Survey *survey, ClientSurvey client) {
  size_t at = survey->listed_count;
  survey->listed_count += at < LISTED_CLIENTS;
  for (; at > 0 && survey->listed[at - 1].size < client.size; at--)
    if (at < LISTED_CLIENTS) survey->listed[at] = survey->listed[at - 1];
  if (at < LISTED_CLIENTS) survey->listed[at] = client;
}

/* Returns the client's size, and leaves its mix empty. */
static size_t add_client(const Dataset *dataset, size_t index, const Mix *all, Mix *own,
                         Survey *survey) {
  Run train = dataset->train.runs[index];
  Run test = dataset->test.runs != NULL ? dataset->test.runs[index] : (Run){0};
  add_run(dataset, &dataset->train, train, own);
  add_run(dataset, &dataset->test, test, own);
  ClientSurvey client = {
      .client = index, .size = (size_t)train.count + test.count, .labels = own->moments};
  for (size_t i = 0; i < own->present_count; i++) {
    size_t class_index = own->present[i], count = own->counts[class_index];
    double expected = (double)own->total * (double)all->counts[class_index] / (double)all->total;
    survey->skew += fmax((double)count - expected, 0) / (double)all->total;
    if (count > client.commonest_count) {
      client.commonest_class = class_index;
      client.commonest_count = count;
    }
    own->counts[class_index] = 0;
  }
  if (all->moments.squares > 0)
    survey->skew +=
        own->moments.count * pow(own->moments.mean - all->moments.mean, 2) / all->moments.squares;
  *own = (Mix){.counts = own->counts, .present = own->present};
  survey->buckets[client.size > 0 ? (int)log2((double)client.size) : 0]++;
  list_if_large(survey, client);
  return client.size;
}

static int compare_sizes(const void *left, const void *right) {
  size_t a = *(const size_t *)left, b = *(const size_t *)right;
  return (a > b) - (a < b);
}

bool survey_take(const Dataset *dataset, Survey *survey, Error *error) {
  size_t classes = dataset->class_count, clients = dataset->client_count;
  size_t *space = memory_allocate(4 * classes + clients, sizeof *space, error);
  *survey = (Survey){.class_counts = space};
  if (space == NULL) return false;
  Mix all = {.counts = space, .present = space + classes};
  Mix own = {.counts = space + 2 * classes, .present = space + 3 * classes};
  size_t *sizes = space + 4 * classes;
  Run test = {0, (uint32_t)dataset->test.count};
  add_run(dataset, &dataset->train, (Run){0, (uint32_t)dataset->train.count}, &all);
  if (dataset->test.runs != NULL) add_run(dataset, &dataset->test, test, &all);
  for (size_t i = 0; i < clients; i++) sizes[i] = add_client(dataset, i, &all, &own, survey);
  if (dataset->test.runs == NULL) add_run(dataset, &dataset->test, test, &all);
  qsort(sizes, clients, sizeof *sizes, compare_sizes);
  survey->smallest = sizes[0];
  survey->median = sizes[(clients - 1) / 2];
  survey->largest = sizes[clients - 1];
  survey->labels = all.moments;
  return true;
}
