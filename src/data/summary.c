#include "data/summary.h"

#include "base/memory.h"
#include "kernels/sort.h"

/* The labels of some rows. `present` lists the classes met, so clearing costs no more than adding.
 */
typedef struct {
  size_t *counts, *present;
  size_t present_count, total;
  Moments moments;
} Mix;

static void add_range(const Dataset *dataset, const Rows *rows, RowRange range, Mix *mix) {
  if (!dataset_has_one_label(dataset)) return;
  for (size_t i = 0; i < range.count; i++) {
    int32_t room;
    const void *labels = dataset_labels(dataset, rows, range.first + i, &room);
    if (dataset->label_encoding == ENCODING_STANDARDISED) {
      moments_add(&mix->moments, *(const float *)labels * dataset->label_columns->scale +
                                     dataset->label_columns->mean);
      continue;
    }
    const int32_t *classes = labels;
    for (size_t j = 0; j < dataset->labels_per_row && classes[j] != NO_CLASS; j++, mix->total++)
      if (mix->counts[classes[j]]++ == 0) mix->present[mix->present_count++] = (size_t)classes[j];
  }
}

static void list_if_large(DataSummary *summary, ClientSummary client) {
  size_t at = summary->listed_count;
  summary->listed_count += at < LISTED_CLIENTS;
  for (; at > 0 && summary->listed[at - 1].size < client.size; at--)
    if (at < LISTED_CLIENTS) summary->listed[at] = summary->listed[at - 1];
  if (at < LISTED_CLIENTS) summary->listed[at] = client;
}

/* Returns the client's size, and leaves its mix empty. */
static size_t add_client(const Dataset *dataset, size_t index, const Mix *all, Mix *own,
                         DataSummary *summary) {
  RowRange train = dataset->train.ranges[index];
  RowRange test = dataset->test.ranges != NULL ? dataset->test.ranges[index] : (RowRange){0};
  add_range(dataset, &dataset->train, train, own);
  add_range(dataset, &dataset->test, test, own);
  ClientSummary client = {
      .client = index, .size = (size_t)train.count + test.count, .labels = own->moments};
  for (size_t i = 0; i < own->present_count; i++) {
    size_t class_index = own->present[i], count = own->counts[class_index];
    double expected = (double)own->total * (double)all->counts[class_index] / (double)all->total;
    summary->skew += fmax((double)count - expected, 0) / (double)all->total;
    if (count > client.commonest_count) {
      client.commonest_class = class_index;
      client.commonest_count = count;
    }
    own->counts[class_index] = 0;
  }
  if (all->moments.squares > 0)
    summary->skew +=
        own->moments.count * pow(own->moments.mean - all->moments.mean, 2) / all->moments.squares;
  *own = (Mix){.counts = own->counts, .present = own->present};
  summary->buckets[client.size > 0 ? (int)log2((double)client.size) : 0]++;
  list_if_large(summary, client);
  return client.size;
}

bool data_summarise(const Dataset *dataset, DataSummary *summary, Error *error) {
  size_t classes = dataset->class_count, clients = dataset->client_count;
  size_t *space = memory_allocate(4 * classes + clients, sizeof *space, error);
  *summary = (DataSummary){.class_counts = space};
  if (space == NULL) return false;
  Mix all = {.counts = space, .present = space + classes};
  Mix own = {.counts = space + 2 * classes, .present = space + 3 * classes};
  size_t *sizes = space + 4 * classes;
  RowRange test = range_of_all(&dataset->test);
  add_range(dataset, &dataset->train, range_of_all(&dataset->train), &all);
  if (dataset->test.ranges != NULL) add_range(dataset, &dataset->test, test, &all);
  for (size_t i = 0; i < clients; i++) sizes[i] = add_client(dataset, i, &all, &own, summary);
  if (dataset->test.ranges == NULL) add_range(dataset, &dataset->test, test, &all);
  sort_sizes(sizes, clients);
  summary->smallest = sizes[0];
  summary->median = sizes[(clients - 1) / 2];
  summary->largest = sizes[clients - 1];
  summary->labels = all.moments;
  return true;
}
