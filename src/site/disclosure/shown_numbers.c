#include "site/disclosure/shown_numbers.h"

#include <math.h>
#include <string.h>

#include "clients/client_request.h"
#include "kernels/sort.h"
#include "site/disclosure/clipping.h"
#include "site/disclosure/smoothing.h"

static bool asks(const Wire__Question *question, const char *function) {
  return strcmp(question->function, function) == 0;
}

static bool clips(const Wire__Question *question) {
  return question->is_bounded &&
         (asks(question, "bounded_sum") || asks(question, "mean") || asks(question, "variance"));
}

/* An exact sum goes in parts, one of which would count the negative rows, and another add up the
 * few that are whole. So the first row takes the total, and the others nothing. */
static void keep_only_total(Observation *rows, size_t count) {
  Observation total = {.group = rows->group};
  bool is_whole = true;
  for (const Observation *row = rows; row < rows + count; row++) {
    is_whole &= row->rest == 0 && !__builtin_add_overflow(total.whole, row->whole, &total.whole);
    total.rest += observation_number(row);
  }
  for (size_t i = 0; i < count; i++) rows[i] = (Observation){.group = total.group};
  rows->whole = is_whole ? total.whole : 0;
  rows->rest = is_whole ? 0 : total.rest;
}

/* There is room for as many stand-ins after the numbers, and they take the numbers' place. */
static bool smooth(const Wire__Question *question, size_t least, double *numbers, size_t count,
                   int64_t *is_estimate, Error *error) {
  Bins bins = {question->low, (question->high - question->low) / question->bins, question->bins};
  bool has_bins = asks(question, "histogram") && bins.width > 0 && isfinite(bins.width);
  size_t *bin_rows = memory_allocate(bins.count, sizeof *bin_rows, error);
  if (bin_rows == NULL) return false;
  double *stand_ins = numbers + count;
  bool has_changed = smoothing_apply(numbers, count, (Smoothing){least, has_bins}, stand_ins);
  *is_estimate |=
      (!has_bins || smoothing_bin(numbers, count, least, bins, bin_rows, stand_ins)) && has_changed;
  memcpy(numbers, stand_ins, count * sizeof *numbers);
  memory_free(bin_rows);
  return true;
}

bool shown_numbers_replace(const Wire__Question *question, size_t least, Observation *rows,
                           size_t count, int64_t *withheld, Error *error) {
  if (asks(question, "exact_sum")) keep_only_total(rows, count);
  if (!clips(question) && !asks(question, "quantiles") && !asks(question, "histogram")) return true;
  double *numbers = memory_allocate(count, 2 * sizeof *numbers, error);
  if (numbers == NULL) return false;
  for (size_t i = 0; i < count; i++) numbers[i] = observation_number(&rows[i]);
  sort_doubles(numbers, count);
  if (clips(question))
    withheld[WITHHELD_TAILS] |=
        clipping_prepare(numbers, count, least, question->low, question->high);
  bool ok =
      clips(question) || smooth(question, least, numbers, count, &withheld[WITHHELD_DETAIL], error);
  for (size_t i = 0; i < count; i++) rows[i] = (Observation){rows[i].group, .rest = numbers[i]};
  memory_free(numbers);
  return ok;
}
