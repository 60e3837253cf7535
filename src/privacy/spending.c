#include "privacy/spending.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/json_value.h"
#include "formats/safetensors.h"
#include "privacy/ledger.h"
#include "runs/folder.h"
#include "runs/record.h"

static bool attach_charge(json_object *list, Charge charge, Error *error) {
  json_object *row = json_attach(list, NULL, json_object_new_array(), error);
  double numbers[] = {charge.multiplier, charge.rate, charge.fixed_size, charge.count};
  for (size_t i = 0; i < COUNT_OF(numbers); i++)
    if (!json_attach_number(row, NULL, numbers[i], error)) return false;
  return true;
}

json_object *spending_to_json(const Spending *spending, const char *neighbours, Error *error) {
  json_object *json = json_object_new_object(),
              *list = json_attach(json, "charges", json_object_new_array(), error);
  bool ok = json_attach_text(json, "neighbours", neighbours, error) &&
            json_attach_flag(json, "private", !spending->is_void, error) &&
            (!spending->is_conditional || json_attach_flag(json, "conditional", true, error));
  for (size_t i = 0; ok && i < spending->charges.count; i++)
    ok = attach_charge(list, spending->charges.items[i], error);
  if (ok) return json;
  json_object_put(json);
  return NULL;
}

static void read_flaws(const json_object *json, Spending *spending) {
  spending->is_void = !json_object_get_boolean(json_object_object_get(json, "private"));
  spending->is_conditional = json_object_get_boolean(json_object_object_get(json, "conditional"));
}

static bool read_charge(const json_object *row, Charges *charges, Error *error) {
  double numbers[4];
  bool fits = json_count(row) == COUNT_OF(numbers);
  for (size_t i = 0; fits && i < COUNT_OF(numbers); i++) {
    numbers[i] = json_object_get_double(json_item(row, i));
    fits = numbers[i] >= 0 && numbers[i] < 1e15;
  }
  if (!fits || numbers[1] > 1 || numbers[3] != floor(numbers[3]))
    return fail(error, HANSA_DATA_ERROR, "the privacy that the first weights spent is damaged");
  return charges_add(charges, (Charge){numbers[0], numbers[1], numbers[2] != 0, numbers[3]}, error);
}

bool spending_from_json(const json_object *json, const char *neighbours, Spending *spending,
                        Error *error) {
  if (json == NULL) return true;
  if (strcmp(json_member_text(json, "neighbours"), neighbours) != 0) {
    error_set(error, HANSA_DATA_ERROR,
              "the epsilon of the first weights is for data that differs as '%.100s', and this "
              "run's as '%s', so the two cannot be added",
              json_member_text(json, "neighbours"), neighbours);
    return fail_hint(error, "use the --privacy-unit and --sampling of the run that made them");
  }
  read_flaws(json, spending);
  const json_object *list = json_object_object_get(json, "charges");
  for (size_t i = 0; i < json_count(list); i++)
    if (!read_charge(json_item(list, i), &spending->charges, error)) return false;
  return true;
}

/* A run at sites names no files, so its rows may be any. */
static bool may_share_data(const json_object *record, const Options *options) {
  const json_object *theirs = record_option(record, OPTION_DATA);
  Names ours = option_list(options, OPTION_DATA);
  for (size_t i = 0; i < json_count(theirs); i++)
    for (size_t j = 0; j < ours.count; j++) {
      const char *path = json_object_get_string(json_item(theirs, i));
      if (path != NULL && file_is_same(path, ours.items[j])) return true;
    }
  return theirs == NULL;
}

/* Weights with no such metadata are judged by the run folder that they lie in, if they do. */
static bool read_run(const Options *options, const char *neighbours, Arena *arena,
                     Spending *spending, Error *error) {
  const char *weights = option_text(options, OPTION_INIT), *slash = strrchr(weights, '/'),
             *folder = arena_copy_text(arena, weights,
                                       slash != NULL ? (size_t)(slash + 1 - weights) : 0, error),
             *paths[RUN_FILE_COUNT];
  if (folder == NULL || !run_paths(folder, arena, paths, error)) return false;
  if (!file_is_same(weights, paths[RUN_MODEL]) || access(paths[RUN_RECORD], F_OK) != 0) return true;
  json_object *record = record_read(paths[RUN_RECORD], error);
  if (record == NULL || !arena_adopt(arena, json_release, record, error)) return false;
  const json_object *privacy = json_object_object_get(record, "privacy");
  if (privacy == NULL && may_share_data(record, options)) {
    error_set(error, HANSA_DATA_ERROR,
              "'%s' was trained with no privacy, on this data or at sites, so no epsilon would be "
              "true of a run that starts from it",
              weights);
    return fail_hint(error, "start from a private run, or from weights that public data gave");
  }
  if (privacy == NULL) return true;
  read_flaws(privacy, spending);
  Ledger ledger = {0};
  bool ok = ledger_read(&ledger, paths[RUN_LEDGER], neighbours, error) &&
            charges_add_all(&spending->charges, &ledger.charges, error);
  ledger_close(&ledger);
  return ok;
}

bool spending_of_first_weights(const Options *options, const char *neighbours, Spending *spending,
                               Error *error) {
  if (!option_given(options, OPTION_INIT)) return true;
  Arena arena = {0};
  Safetensors file;
  json_object *json = NULL;
  bool ok = safetensors_read(option_text(options, OPTION_INIT), &arena, &file, error);
  const char *text = ok ? safetensors_metadata(&file, SPENDING_KEY) : NULL;
  ok = ok && (text != NULL ? json_parse(text, strlen(text), &json, error) &&
                                 spending_from_json(json, neighbours, spending, error)
                           : read_run(options, neighbours, &arena, spending, error));
  json_object_put(json);
  arena_destroy(&arena);
  return ok;
}
