#include "analysis/answers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/keys.h"
#include "analysis/quantiles.h"
#include "coordinator/withheld.h"

static bool attach_at(json_object *parent, const char *key, const Value *tensor, size_t index,
                      Error *error) {
  if (tensor->dtype != DTYPE_FLOAT64)
    return json_attach(parent, key, json_object_new_int64(value_integer(tensor, index)), error) !=
           NULL;
  double number = ((const double *)tensor->data)[index];
  return (!isinf(number) || fail(error, HANSA_RUN_ERROR, "the answer overflows a 64-bit float")) &&
         json_attach_number(parent, key, number, error);
}

static bool add_numbers(const Query *query, const Value *numbers, json_object *answers,
                        Error *error) {
  for (size_t i = 0; numbers != NULL && i < query->group_count; i++)
    if (!attach_at(answers, query->groups[i], numbers, i, error)) return false;
  return numbers != NULL;
}

static bool add_exact_sums(const Query *query, const Value *parts, json_object *answers,
                           Error *error) {
  for (size_t i = 0; parts != NULL && i < query->group_count; i++) {
    int64_t low = value_integer(parts->items[1], i), whole;
    double rest = ((const double *)parts->items[2]->data)[i];
    if (__builtin_mul_overflow(value_integer(parts->items[0], i) + (low >> 32), INT64_C(1) << 32,
                               &whole) ||
        !isfinite(rest))
      return fail(error, HANSA_RUN_ERROR, "the sum of '%s' overflows 64 bits",
                  query->observations.column);
    whole += low & UINT32_MAX;
    if (rest != 0
            ? !json_attach_number(answers, query->groups[i], (double)whole + rest, error)
            : json_attach(answers, query->groups[i], json_object_new_int64(whole), error) == NULL)
      return false;
  }
  return parts != NULL;
}

static json_object *add_entry(json_object *list, const char *key, Error *error) {
  json_object *entry = json_attach(list, NULL, json_object_new_object(), error);
  return json_attach_text(entry, "key", key, error) ? entry : NULL;
}

static bool add_bin(const Query *query, size_t first, size_t end, int64_t count, json_object *list,
                    Error *error) {
  double width = (query->high - query->low) / (double)query->bins,
         low = query->low + (double)first * width, high = low + (double)(end - first) * width;
  /* Where the range came from sums, there are rows beyond it. */
  bool is_open = query->min_rows > 0 && !query->is_bounded;
  char key[64];
  if (is_open && first == 0 && end == query->bins)
    snprintf(key, sizeof key, "all");
  else if (is_open && (first == 0 || end == query->bins))
    snprintf(key, sizeof key, first == 0 ? "below %.6g" : "%.6g and above",
             first == 0 ? high : low);
  else
    snprintf(key, sizeof key, "%.6g to %.6g", low, high);
  json_object *entry = add_entry(list, key, error);
  return json_attach_number(entry, "low", low, error) &&
         json_attach_number(entry, "high", high, error) &&
         json_attach(entry, "count", json_object_new_int64(count), error) != NULL;
}

/* Sites' smoothed numbers do not show what a bin with few rows holds, so it joins its neighbours.
 */
static bool add_bins(Query *query, const Value *counts, json_object *answers, Error *error) {
  int64_t least = query->is_private ? 0 : (int64_t)query->min_rows;
  bool has_joined = false;
  for (size_t group = 0; counts != NULL && group < query->group_count; group++) {
    json_object *list = json_attach(answers, query->groups[group], json_object_new_array(), error);
    const int64_t *own = (const int64_t *)counts->data + group * query->bins;
    int64_t left = 0, count = 0;
    for (size_t bin = 0; least > 0 && bin < query->bins; bin++) left += own[bin];
    for (size_t first = 0, end = 1; end <= query->bins; end++) {
      count += own[end - 1];
      if (least > 0 && end < query->bins && (count < least || left - count < least)) continue;
      if (!add_bin(query, first, end, count, list, error)) return false;
      has_joined |= end > first + 1;
      left -= count;
      count = 0;
      first = end;
    }
  }
  return counts != NULL &&
         (!has_joined ||
          withheld_add(query, error,
                       "Bins with fewer than %zu rows are joined to their neighbours.",
                       query->min_rows));
}

static bool add_quantiles(Query *query, const Value *counts, const Value *values,
                          json_object *answers, Error *error) {
  bool are_known = true;
  for (size_t group = 0; values != NULL && group < query->group_count; group++) {
    json_object *list = json_attach(answers, query->groups[group], json_object_new_array(), error);
    for (size_t i = 0; i < query->share_count; i++) {
      double value = ((const double *)values->data)[group * query->share_count + i];
      value = quantile_round_found(value);
      if (query->min_rows > 0) value = quantile_round_estimate(value, query->spread);
      if (counts != NULL &&
          !quantile_is_known(query, (double)value_integer(counts, group), query->shares[i]))
        are_known = false;
      else if (!json_attach_number(add_entry(list, number_spell(query->shares[i]).text, error),
                                   "value", value, error))
        return false;
    }
  }
  return values != NULL &&
         (are_known ||
          withheld_add(
              query, error,
              "The least and greatest values, and quantiles close to them, stay at the sites."));
}

static bool find_quantiles(Query *query, json_object *answers, Error *error) {
  bool needs_counts = query->min_rows > 0 && !query->is_private;
  const Value *counts = needs_counts ? query_rows(query, "count", NULL, error) : NULL;
  return (!needs_counts || counts != NULL) &&
         add_quantiles(query, counts, query_rows(query, "quantiles", NULL, error), answers, error);
}

bool answers_add_keys(Query *query, KeyCounts counts, bool is_histogram, json_object *answers,
                      Error *error) {
  if (is_histogram) keys_sort_by_name(counts);
  size_t most = is_histogram ? SIZE_MAX : query->options.top;
  bool are_known = query->has_listed_groups || query->observations.group_by.count == 0;
  for (size_t i = 0; are_known && i < query->group_count; i++)
    if (json_attach(answers, query->groups[i], json_object_new_array(), error) == NULL)
      return false;
  for (const KeyCount *each = counts.items; each < counts.items + counts.count; each++) {
    json_object *list = json_object_object_get(answers, each->group);
    if (list == NULL && are_known) continue;
    if (list == NULL) list = json_attach(answers, each->group, json_object_new_array(), error);
    if (json_count(list) < most && json_attach(add_entry(list, each->key, error), "count",
                                               json_object_new_int64(each->count), error) == NULL)
      return false;
  }
  return true;
}

static bool add_distinct(Query *query, json_object *answers, Error *error) {
  KeyCounts counts;
  Value *totals = keys_find(query, true, false, &counts, error)
                      ? value_tensor(&(Shape){DTYPE_INT64, 1, {(int64_t)query->group_count}}, error)
                      : NULL;
  if (totals == NULL) return false;
  Map places = {0};
  int64_t *each = memset(totals->data, 0, query->group_count * sizeof *each);
  bool ok = true;
  for (size_t i = 0; ok && i < query->group_count; i++)
    ok = map_put_bytes(&places, query->groups[i], strlen(query->groups[i]), &each[i], error);
  for (size_t i = 0; ok && i < counts.count; i++) {
    int64_t *total = map_get_bytes(&places, counts.items[i].group, strlen(counts.items[i].group));
    if (total != NULL) ++*total;
  }
  map_destroy(&places);
  if (!ok) value_release(totals);
  return ok && add_numbers(query, query_rows(query, "distinct", totals, error), answers, error);
}

const char *answers_function(const Query *query, const char *name) {
  return strcmp(name, "sum") != 0 ? name : query->is_bounded ? "bounded_sum" : "exact_sum";
}

bool answers_find(Query *query, const char *name, json_object *answers, Error *error) {
  if (strcmp(name, "distinct") == 0) return add_distinct(query, answers, error);
  if (query->group_count == 0) return true;
  if (strcmp(name, "quantiles") == 0) return find_quantiles(query, answers, error);
  const Value *found = query_rows(query, answers_function(query, name), NULL, error);
  if (strcmp(name, "sum") == 0 && !query->is_bounded)
    return add_exact_sums(query, found, answers, error);
  return strcmp(name, "histogram") == 0 ? add_bins(query, found, answers, error)
                                        : add_numbers(query, found, answers, error);
}
