#include "runtime/subrounds.h"

#include <assert.h>

#include "ir/walk.h"
#include "values/cardinality.h"
#include "values/members.h"

static bool any_varies(const Type *type) {
  for (size_t i = 0; i < type->count; i++)
    if (any_varies(type->fields[i].type)) return true;
  return type_varies(type);
}

static Value *slice(Value *value, const Type *type, size_t first, size_t count, Error *error) {
  if (type_varies(type)) return members_slice(value, first, count, error);
  if (!any_varies(type)) return value_retain(value);
  Value *sliced = value_container(VALUE_STRUCT, type->count, error);
  for (size_t i = 0; sliced != NULL && i < type->count; i++)
    sliced =
        value_fill(sliced, i, slice(value->items[i], type->fields[i].type, first, count, error));
  return sliced;
}

/* A struct with each subround's argument; each is <> if there is none. */
static Value *split_argument(const Subrounds *subrounds, Value *argument, Error *error) {
  const Type *type = computation_type(subrounds->up_to_merge);
  size_t left = SIZE_MAX, count = subrounds->subround_count;
  if (!check_argument(argument, type, &left, error)) return NULL;
  if (count == 0 || argument == NULL) count = subrounds->context_count;
  if (left < count) count = left > 0 ? left : 1;
  Value *arguments = value_container(VALUE_STRUCT, count, error);
  for (size_t i = 0, first = 0; arguments != NULL && i < count; i++) {
    size_t size = left == SIZE_MAX ? 0 : (left - first + count - i - 1) / (count - i);
    arguments = value_fill(arguments, i,
                           argument != NULL ? slice(argument, type->parameter, first, size, error)
                                            : value_struct(NULL, 0, error));
    first += size;
  }
  return arguments;
}

/* Takes the result and what has been gathered so far, which may be NULL. */
typedef Value *Gather(const Subrounds *subrounds, Value *gathered, Value *result, Error *error);

/* The first context to come free takes the next subround, which keeps at most one result waiting
 * for each subround that overtakes an earlier one. */
static size_t free_context(Pending *const *running, size_t count) {
  assert(count > 0);
  for (size_t turn = 0;; turn++)
    if (running[turn % count] == NULL ||
        pending_wait(running[turn % count], turn < count ? 0 : 0.001))
      return turn % count;
}

static Value *run_each(const Subrounds *subrounds, Value *function, const Value *arguments,
                       Gather *gather, Error *error) {
  size_t count = arguments->count, width = subrounds->context_count, done = 0;
  Pending **calls = memory_allocate(count + width, sizeof *calls, error);
  if (calls == NULL) return NULL;
  Pending **running = calls + count;
  Value *gathered = NULL;
  bool ok = true, takes_argument = computation_type(function)->parameter != NULL;
  for (size_t i = 0; ok && i < count; i++) {
    /* Without clients in the argument, a subround has its own context's, so it must stay there. */
    size_t context = i < width ? i : free_context(running, width);
    calls[i] = running[context] =
        pending_start(&subrounds->contexts[context], function,
                      takes_argument ? arguments->items[i] : NULL, NULL, error);
    ok = calls[i] != NULL;
    for (; ok && done <= i && (i + 1 == count || pending_wait(calls[done], 0)); done++) {
      Value *result = pending_result(calls[done], error);
      if (result == NULL) value_release(gathered);
      ok = (gathered = result != NULL ? gather(subrounds, gathered, result, error) : NULL) != NULL;
      for (size_t j = 0; j < width; j++)
        if (running[j] == calls[done]) running[j] = NULL;
      pending_release(calls[done]);
      calls[done] = NULL;
    }
  }
  for (size_t i = 0; i < count; i++) pending_release(calls[i]);
  memory_free((void *)calls);
  if (!ok) value_release(gathered);
  return ok ? gathered : NULL;
}

static Value *merge(const Subrounds *subrounds, Value *total, Value *result, Error *error) {
  Value *member = value_member(result, 0, error);
  value_release(result);
  if (total == NULL) return member;
  Value *pair = value_tuple(error, total, member);
  total = pair != NULL ? context_invoke(subrounds->contexts, subrounds->merge, pair, error) : NULL;
  value_release(pair);
  return total;
}

static Value *concatenate(Value *first, Value *second, const Type *type, Error *error) {
  if (!any_varies(type)) return value_retain(first);
  bool members = type_varies(type);
  size_t count = members ? first->count + second->count : type->count;
  Value *joined = members ? value_federated(type->placement, count, error)
                          : value_container(VALUE_STRUCT, count, error);
  for (size_t i = 0; joined != NULL && i < count; i++)
    joined = value_fill(
        joined, i,
        !members ? concatenate(first->items[i], second->items[i], type->fields[i].type, error)
        : i < first->count ? value_member(first, i, error)
                           : value_member(second, i - first->count, error));
  return joined;
}

static Value *append(const Subrounds *subrounds, Value *results, Value *result, Error *error) {
  if (results == NULL) return result;
  Value *joined =
      concatenate(results, result, computation_type(subrounds->after_merge)->result, error);
  value_release(results);
  value_release(result);
  return joined;
}

/* Only the clients are divided, so any other participant would count once in each subround. */
static bool check_has_only_clients(const Value *part, Error *error) {
  if (node_search(computation_node(part), node_has_custom_placement) == NULL) return true;
  error_set(error, HANSA_PROGRAM_ERROR,
            "a form that runs in subrounds may use only CLIENTS and SERVER");
  return fail_hint(error, "join its parts into one computation, and call that");
}

Value *subrounds_run(const Subrounds *subrounds, Value *argument, Error *error) {
  if (!check_has_only_clients(subrounds->up_to_merge, error) ||
      !check_has_only_clients(subrounds->after_merge, error))
    return NULL;
  Value *arguments = split_argument(subrounds, argument, error);
  if (arguments == NULL) return NULL;
  Value *total =
      value_all_equal(&placement_server,
                      run_each(subrounds, subrounds->up_to_merge, arguments, merge, error), error);
  size_t count =
      any_varies(computation_type(subrounds->after_merge)->result) ? arguments->count : 1;
  Value *later = total != NULL ? value_container(VALUE_STRUCT, count, error) : NULL;
  for (size_t i = 0; later != NULL && i < count; i++)
    later = value_fill(later, i,
                       argument != NULL ? value_tuple(error, value_retain(arguments->items[i]),
                                                      value_retain(total))
                                        : value_retain(total));
  Value *result =
      later != NULL ? run_each(subrounds, subrounds->after_merge, later, append, error) : NULL;
  value_release(later);
  value_release(total);
  value_release(arguments);
  return result;
}
