#include "data/split/partition.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/suggest.h"
#include "data/split/groups.h"
#include "data/split/row_keys.h"

enum { DEFAULT_CLIENTS = 100, DEFAULT_ROWS_A_CLIENT = 32 };
static const double smallest_parameter = 1e-9, largest_parameter = 1e9;

/* Shuffled rows, on their way to clients. */
typedef struct {
  const Dataset *dataset;
  const uint32_t *order;
  uint32_t *owners;
  uint32_t row_count, client_count;
  double parameter;
  RandomStream random;
  const RandomKey *row_keys; /* if not NULL, each row finds its client by its own chance */
  Arena scratch;
  /* The positions of each class, for methods that go by class. */
  const uint32_t *by_class;
  const RowRange *classes;
} Deal;

typedef struct Partitioner {
  const char *name, *form;
  enum { TAKES_NOTHING, TAKES_COUNT, TAKES_NUMBER } takes;
  bool by_class;
  bool (*deal)(Deal *deal, Error *error);
} Partitioner;

static double chance_at(const Deal *deal, size_t position) {
  return row_chance(deal->row_keys[deal->order[position]], deal->random.key);
}

static uint32_t *shuffled_numbers(Deal *deal, size_t count, Error *error) {
  uint32_t *numbers = arena_allocate(&deal->scratch, count, sizeof *numbers, error);
  if (numbers == NULL) return NULL;
  for (uint32_t i = 0; i < count; i++) numbers[i] = i;
  random_shuffle(&deal->random, numbers, count);
  return numbers;
}

static double draw_normal(RandomStream *random) {
  double pair[2];
  random_normal_pair(random, pair);
  return pair[0];
}

/* Marsaglia and Tsang's method for Gamma(shape + 1), scaled down to Gamma(shape). It gives the
   logarithm because the draws for a small shape underflow. */
static double draw_log_gamma(RandomStream *random, double shape) {
  double d = shape + 2.0 / 3;
  for (;;) {
    double normal = draw_normal(random), root = 1 + normal / sqrt(9 * d), cube = root * root * root;
    if (cube > 0 &&
        log(1 - random_uniform(random)) < normal * normal / 2 + d * (1 - cube + log(cube)))
      return log(d * cube) + log(1 - random_uniform(random)) / shape;
  }
}

/* The first client whose running total is past the point. */
static uint32_t client_at(const Deal *deal, const double *totals, double point) {
  uint32_t low = 0, high = deal->client_count - 1;
  while (low < high) {
    uint32_t middle = low + (high - low) / 2;
    if (totals[middle] <= point)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

/* Shares `count` positions among the clients, by weights given as logarithms, which it overwrites.
   One random offset rounds all the boundaries, so that rounding favours no client. */
static void share_out(Deal *deal, double *weights, const uint32_t *positions, size_t count) {
  double largest = -INFINITY, total = 0, offset = random_uniform(&deal->random);
  for (size_t i = 0; i < deal->client_count; i++) largest = fmax(largest, weights[i]);
  for (size_t i = 0; i < deal->client_count; i++) weights[i] = total += exp(weights[i] - largest);
  for (size_t i = 0; i < count; i++) {
    size_t position = positions != NULL ? positions[i] : i;
    double share =
        deal->row_keys != NULL ? chance_at(deal, position) : ((double)i + offset) / (double)count;
    deal->owners[position] = client_at(deal, weights, share * total);
  }
}

/* Gives each client with no rows a random one from a client that can spare it. */
static bool fill_empty_clients(Deal *deal, Error *error) {
  if (deal->row_keys != NULL) return true;
  uint32_t *sizes = arena_allocate(&deal->scratch, deal->client_count, sizeof *sizes, error);
  const uint32_t *donors = shuffled_numbers(deal, deal->row_count, error);
  if (sizes == NULL || donors == NULL) return false;
  for (size_t i = 0; i < deal->row_count; i++) sizes[deal->owners[i]]++;
  for (uint32_t client = 0; client < deal->client_count; client++)
    for (; sizes[client] == 0; donors++) {
      uint32_t *owner = &deal->owners[*donors];
      if (sizes[*owner] < 2) continue;
      sizes[*owner]--;
      sizes[ *owner = client]++;
    }
  return true;
}

static bool deal_iid(Deal *deal, Error *error) {
  (void)error;
  for (uint32_t i = 0; i < deal->row_count; i++)
    deal->owners[i] = deal->row_keys != NULL ? (uint32_t)(chance_at(deal, i) * deal->client_count)
                                             : i % deal->client_count;
  return true;
}

static bool deal_lognormal(Deal *deal, Error *error) {
  double *weights = arena_allocate(&deal->scratch, deal->client_count, sizeof *weights, error);
  if (weights == NULL) return false;
  for (size_t i = 0; i < deal->client_count; i++)
    weights[i] = deal->parameter * draw_normal(&deal->random);
  share_out(deal, weights, NULL, deal->row_count);
  return fill_empty_clients(deal, error);
}

static bool deal_dirichlet(Deal *deal, Error *error) {
  double *weights = arena_allocate(&deal->scratch, deal->client_count, sizeof *weights, error);
  if (weights == NULL) return false;
  for (size_t label = 0; label < deal->dataset->class_count; label++) {
    for (size_t i = 0; i < deal->client_count; i++)
      weights[i] = draw_log_gamma(&deal->random, deal->parameter);
    RowRange rows = deal->classes[label];
    share_out(deal, weights, deal->by_class + rows.first, rows.count);
  }
  return fill_empty_clients(deal, error);
}

typedef struct {
  float label;
  uint32_t position;
} Labelled;

static int compare_labels(const void *left, const void *right) {
  const Labelled *a = left, *b = right;
  if (a->label != b->label) return a->label < b->label ? -1 : 1;
  return (a->position > b->position) - (a->position < b->position);
}

/* Where a row would lie among rows sorted by label, from 0 up to 1, if the labels were spread
 * evenly over the classes or between their bounds. */
static double expected_rank(const Deal *deal, size_t position) {
  const Dataset *dataset = deal->dataset;
  Cell label = ((const Cell *)dataset->train.columns[STORED_LABELS])[deal->order[position]];
  double rank =
      dataset->label_encoding == ENCODING_STANDARDISED
          ? 0.5 +
                (label.number - dataset->label_columns->mean) / (4 * dataset->label_columns->scale)
          : (label.class_index + chance_at(deal, position)) / (double)dataset->class_count;
  return fmin(fmax(rank, 0), nextafter(1, 0));
}

static bool deal_shards(Deal *deal, Error *error) {
  uint64_t shard_count = deal->client_count * (uint64_t)deal->parameter;
  if (shard_count > deal->row_count) {
    error_set(error, HANSA_DATA_ERROR, "%u training rows cannot be cut into %zu shards",
              deal->row_count, (size_t)shard_count);
    return fail_hint(error, "ask for fewer clients, or fewer shards each");
  }
  Labelled *rows = arena_allocate(&deal->scratch, deal->row_count, sizeof *rows, error);
  const uint32_t *shards = shuffled_numbers(deal, shard_count, error);
  if (rows == NULL || shards == NULL) return false;
  if (deal->row_keys != NULL && (deal->dataset->is_public || deal->dataset->class_count > 0)) {
    for (uint32_t i = 0; i < deal->row_count; i++)
      deal->owners[i] =
          shards[(size_t)(expected_rank(deal, i) * (double)shard_count)] % deal->client_count;
    return true;
  }
  const void *labels = deal->dataset->train.columns[STORED_LABELS];
  for (uint32_t i = 0; i < deal->row_count; i++)
    rows[i] = (Labelled){deal->dataset->label_encoding == ENCODING_STANDARDISED
                             ? ((const float *)labels)[deal->order[i]]
                             : (float)((const int32_t *)labels)[deal->order[i]],
                         i};
  qsort(rows, deal->row_count, sizeof *rows, compare_labels);
  for (uint64_t i = 0; i < deal->row_count; i++)
    deal->owners[rows[i].position] = shards[i * shard_count / deal->row_count] % deal->client_count;
  return true;
}

/* Deals `each` classes to every client from a deck that is reshuffled whenever it runs out, so
   that classes have equally many holders. Client i's are at hands[i * each]. */
static bool deal_hands(Deal *deal, uint32_t *deck, size_t deck_count, size_t each, uint32_t *hands,
                       Error *error) {
  /* 1 + the last client that took each class. */
  size_t *taker = arena_allocate(&deal->scratch, deal->dataset->class_count, sizeof *taker, error);
  if (taker == NULL) return false;
  for (size_t card = 0; card < deal->client_count * each; card++) {
    size_t top = card % deck_count, chosen = top, client = card / each;
    if (top == 0) random_shuffle(&deal->random, deck, deck_count);
    while (taker[deck[chosen]] == client + 1) chosen++;
    hands[card] = deck[chosen];
    deck[chosen] = deck[top];
    deck[top] = hands[card];
    taker[hands[card]] = client + 1;
  }
  return true;
}

static bool deal_labels(Deal *deal, Error *error) {
  size_t class_count = deal->dataset->class_count, present = 0, each = (size_t)deal->parameter;
  size_t card_count = deal->client_count * each;
  uint32_t *deck = arena_allocate(&deal->scratch, class_count, sizeof *deck, error);
  if (deck == NULL) return false;
  for (uint32_t label = 0; label < class_count; label++)
    if (deal->classes[label].count > 0 || deal->row_keys != NULL) deck[present++] = label;
  if (each > present || card_count < present || card_count > deal->row_count || present == 0) {
    error_set(error, HANSA_DATA_ERROR,
              "%u training rows of %zu classes cannot go to %u clients with %zu classes each",
              deal->row_count, present, deal->client_count, each);
    return fail_hint(error, "K is at most the classes, and N times K between classes and rows");
  }
  uint32_t *hands = arena_allocate(&deal->scratch, card_count, sizeof *hands, error);
  Groups holders;
  if (hands == NULL || !deal_hands(deal, deck, present, each, hands, error) ||
      !group_positions(hands, card_count, class_count, true, &deal->scratch, &holders, error))
    return false;
  for (size_t label = 0; label < class_count; label++) {
    RowRange rows = deal->classes[label], cards = holders.ranges[label];
    if (rows.count < cards.count && deal->row_keys == NULL) {
      error_set(error, HANSA_DATA_ERROR, "class '%s' has %u training rows, too few for %u clients",
                deal->dataset->class_names[label], rows.count, cards.count);
      return fail_hint(error, "ask for fewer clients, or fewer classes each");
    }
    for (size_t i = 0; i < rows.count && cards.count > 0; i++) {
      uint32_t position = deal->by_class[rows.first + i];
      size_t card = deal->row_keys != NULL ? (size_t)(chance_at(deal, position) * cards.count)
                                           : i % cards.count;
      deal->owners[position] = (uint32_t)(holders.order[cards.first + card] / each);
    }
  }
  return true;
}

static const Partitioner partitioners[] = {
    {"iid", "iid:N", TAKES_NOTHING, false, deal_iid},
    {"dirichlet", "dirichlet:N,ALPHA", TAKES_NUMBER, true, deal_dirichlet},
    {"shards", "shards:N,K", TAKES_COUNT, false, deal_shards},
    {"labels", "labels:N,K", TAKES_COUNT, true, deal_labels},
    {"lognormal", "lognormal:N,SIGMA", TAKES_NUMBER, false, deal_lognormal}};

/* Reads a separator and a number. */
static bool take_number(const char **text, char separator, bool whole, double *number) {
  if (**text != separator) return false;
  char *end;
  *number = strtod(*text + 1, &end);
  *text = end + strspn(end, " ");
  return *number >= smallest_parameter && *number <= largest_parameter &&
         (!whole || *number == floor(*number));
}

bool partition_parse(const char *text, Partition *partition, Error *error) {
  char name[32] = "";
  size_t length = strcspn(text, ":");
  memcpy(name, text, length < sizeof name ? length : sizeof name - 1);
  Suggestion suggestion = {.typed = name};
  for (size_t i = 0; i < COUNT_OF(partitioners); i++) {
    const Partitioner *method = &partitioners[i];
    suggestion_offer(&suggestion, method->name);
    if (strcmp(name, method->name) != 0) continue;
    const char *at = text + length;
    double client_count, parameter = 0;
    if (take_number(&at, ':', true, &client_count) &&
        (method->takes == TAKES_NOTHING ||
         take_number(&at, ',', method->takes == TAKES_COUNT, &parameter)) &&
        *at == '\0') {
      *partition = (Partition){method, (uint32_t)client_count, parameter};
      return true;
    }
    error_set(error, HANSA_USAGE_ERROR, "--partition '%s' is not of the form %s", text,
              method->form);
    return fail_hint(error, "N is the number of clients, and every number is above 0");
  }
  error_set(error, HANSA_USAGE_ERROR, "there is no partition '%s'", name);
  if (suggestion.best != NULL) return fail_hint(error, "did you mean '%s'?", suggestion.best);
  return fail_hint(error, "use iid:N, dirichlet:N,ALPHA, shards:N,K, labels:N,K or "
                          "lognormal:N,SIGMA");
}

Partition partition_default(size_t row_count) {
  size_t count = (row_count + DEFAULT_ROWS_A_CLIENT - 1) / DEFAULT_ROWS_A_CLIENT;
  return (Partition){&partitioners[0], count < DEFAULT_CLIENTS ? (uint32_t)count : DEFAULT_CLIENTS,
                     0};
}

static bool group_by_class(Deal *deal, const Partitioner *method, Error *error) {
  const Dataset *dataset = deal->dataset;
  if (dataset->label_encoding != ENCODING_CLASS) {
    error_set(error, HANSA_DATA_ERROR, "--partition %s needs classes, but this is a regression",
              method->name);
    return fail_hint(error, "shards:N,K skews a numeric label between clients");
  }
  /* The owners are not known yet, so their space holds the classes meanwhile. */
  for (size_t i = 0; i < deal->row_count; i++)
    deal->owners[i] =
        (uint32_t)((const int32_t *)dataset->train.columns[STORED_LABELS])[deal->order[i]];
  Groups groups;
  if (!group_positions(deal->owners, deal->row_count, dataset->class_count, true, &deal->scratch,
                       &groups, error))
    return false;
  deal->by_class = groups.order;
  deal->classes = groups.ranges;
  return true;
}

bool partition_deal(const Partition *partition, const Dataset *dataset, RandomKey key,
                    const RandomKey *row_keys, uint32_t *order, uint32_t *owners, Error *error) {
  Deal deal = {.dataset = dataset,
               .order = order,
               .owners = owners,
               .row_count = (uint32_t)dataset->train.count,
               .client_count = partition->client_count,
               .parameter = partition->parameter,
               .random.key = key,
               .row_keys = row_keys};
  if (deal.client_count > deal.row_count &&
      (row_keys == NULL || deal.client_count > DEFAULT_CLIENTS)) {
    error_set(error, HANSA_DATA_ERROR, "%u training rows are too few for %u clients",
              deal.row_count, deal.client_count);
    return fail_hint(error, "every client needs a row, so ask --partition for fewer");
  }
  const Partitioner *method = partition->method;
  if ((dataset->train.columns[STORED_LABELS] == NULL || dataset->labels_per_row > 1) &&
      (method->by_class || method->deal == deal_shards)) {
    error_set(error, HANSA_USAGE_ERROR,
              "--partition %s deals rows by one class or standardised label, and there is %s",
              method->name,
              dataset->labels_per_row > 1                  ? "more than one in each row"
              : batch_columns_have_labels(&dataset->batch) ? "no such label in this task"
                                                           : "no --label");
    return fail_hint(error, "iid:N and lognormal:N,SIGMA need none");
  }
  if (row_keys == NULL) random_shuffle(&deal.random, order, deal.row_count);
  bool ok =
      (!method->by_class || group_by_class(&deal, method, error)) && method->deal(&deal, error);
  arena_destroy(&deal.scratch);
  return ok;
}
