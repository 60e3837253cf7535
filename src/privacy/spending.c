#include "privacy/spending.h"

#include <math.h>
#include <string.h>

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

void spending_read_flaws(const json_object *json, Spending *spending) {
  spending->is_void = !json_member_flag(json, "private");
  spending->is_conditional = json_member_flag(json, "conditional");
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
  spending_read_flaws(json, spending);
  const json_object *list = json_object_object_get(json, "charges");
  for (size_t i = 0; i < json_count(list); i++)
    if (!read_charge(json_item(list, i), &spending->charges, error)) return false;
  return true;
}
