/* Carries secure aggregation between the coordinator and the sites. */
#include "privacy/digits.h"
#include "service/remote.h"
#include "service/sites.h"
#include "types/notation.h"

typedef struct {
  Sites *sites;
  Gathering *gathering;
  Handle *sums;
  Address *addresses;
  Inquiry *inquiries;
  Wire__Mask *requests;
  bool *present;
} Courier;

static bool exchange(void *state, MaskPhase phase, const Notes *asked, Notes *answers,
                     bool *present, Packer *packer) {
  Courier *courier = state;
  size_t count = courier->gathering->count;
  for (size_t i = 0; i < count; i++) {
    Address *address = &courier->addresses[i];
    Wire__Mask *request = &courier->requests[i];
    *request = (Wire__Mask)WIRE__MASK__INIT;
    request->executor = &address->executor;
    request->value = &address->value;
    request->phase = phase;
    request->notes = asked[i].items;
    request->n_notes = asked[i].count;
    courier->inquiries[i] =
        (Inquiry){present[i] ? request : NULL,
                  .limit = phase == PHASE_ADVERTISE ? address->limit : (Limit){0}};
  }
  sites_ask(courier->sites, METHOD_MASK, courier->inquiries);
  for (size_t i = 0; i < count; i++) {
    const Inquiry *inquiry = &courier->inquiries[i];
    Wire__Mask *response = inquiry->response;
    present[i] =
        response != NULL && arena_adopt(&packer->arena, wire_free, response, packer->error);
    if (present[i]) answers[i] = (Notes){response->notes, response->n_notes};
    if (inquiry->error.status == HANSA_UNAVAILABLE)
      activity_warn("a secure sum has lost %s", inquiry->error.message);
    else if (inquiry->error.status != HANSA_OK && !packer_failed(packer))
      *packer->error = inquiry->error;
  }
  return !packer_failed(packer);
}

static void find_sum(void *state, size_t index) {
  Courier *courier = state;
  Executor *child = courier->gathering->children[index];
  Handle result = courier->gathering->results[index];
  Error *error = &courier->inquiries[index].error;
  if (result.id == NULL) return;
  courier->sums[index] = executor_selection(child, result, 0, error);
  courier->present[index] =
      remote_address(child, courier->sums[index], &courier->addresses[index], error);
}

static bool find_sums(Courier *courier, Error *error) {
  Gathering *gathering = courier->gathering;
  side_threads_run(gathering->count, find_sum, courier);
  for (size_t i = 0; i < gathering->count; i++) {
    if (gathering->results[i].id == NULL || courier->present[i]) continue;
    *error = courier->inquiries[i].error;
    if (!gathering_excuse(gathering, i, error)) return false;
  }
  return true;
}

static bool add_up(Courier *courier, const Type *type, WordLayout layout, Error *error) {
  Gathering *gathering = courier->gathering;
  Collector collector = {gathering->count, sites_needed(courier->sites), layout, exchange, courier};
  uint64_t *words =
      find_sums(courier, error) ? masking_collect(&collector, courier->present, error) : NULL;
  bool ok = words != NULL &&
            gathering_merge(gathering, digits_decode(words, type, &layout, error), error);
  memory_free(words);
  for (size_t i = 0; i < gathering->count; i++) {
    executor_dispose(gathering->children[i], courier->sums[i]);
    if (!courier->present[i]) gathering_leave_out(gathering, i);
    courier->sites->has_left_out |= !courier->present[i];
  }
  return ok;
}

bool sites_gather_masked(void *state, Gathering *gathering, Error *error) {
  const Type *type = computation_type(gathering->partial)->result->fields[0].type;
  WordLayout layout;
  if (gathering->unlike_sum != NULL || !digits_lay_out(type, &layout)) {
    error_set(error, HANSA_PROGRAM_ERROR,
              "secure aggregation adds numbers of known shapes, so it cannot carry %s",
              gathering->unlike_sum != NULL ? gathering->unlike_sum->name : type_label(type).text);
    return fail_hint(error, "use only sums and means; for a histogram or quantiles, give --range");
  }
  size_t count = gathering->count;
  Packer scratch = {.error = error};
  Courier courier = {state,
                     gathering,
                     packer_allocate(&scratch, count, sizeof(Handle)),
                     packer_allocate(&scratch, count, sizeof(Address)),
                     packer_allocate(&scratch, count, sizeof(Inquiry)),
                     packer_allocate(&scratch, count, sizeof(Wire__Mask)),
                     packer_allocate(&scratch, count, sizeof(bool))};
  bool ok = !packer_failed(&scratch) && add_up(&courier, type, layout, error);
  packer_destroy(&scratch);
  return ok;
}
