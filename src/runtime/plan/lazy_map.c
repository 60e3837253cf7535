/* sequence_map over an iterable that may never end. The function runs as each element is read,
 * which may be after the call that made the iterable has returned. */
#include "runtime/plan/plan.h"

/* Reading recurses through maps of maps, which a loop could pile up without end. */
enum { MAX_MAP_DEPTH = 32 };

typedef struct {
  Unit *unit; /* holds the lambda */
  const Node *lambda;
  Value *source;
  Value *captured; /* a struct, in the order of a routine's captures */
  size_t depth;
} Mapping;

typedef struct {
  const Mapping *mapping;
  Iterator source;
  Machine *machine;
  Routine *routine;
} MappingIterator;

static void close_iterator(void *state) {
  MappingIterator *iterator = state;
  if (iterator == NULL) return;
  iterator_close(&iterator->source);
  machine_destroy(iterator->machine);
  memory_free(iterator);
}

static HansaStatus open_iterator(void *state, void **out, HansaError *message) {
  const Mapping *mapping = state;
  Error error = {0};
  MappingIterator *iterator = memory_allocate(1, sizeof *iterator, &error);
  if (iterator != NULL &&
      (iterator->machine = machine_create(NULL, mapping->unit, &error)) != NULL &&
      (iterator->routine = machine_routine(iterator->machine, mapping->lambda, 0, &error)) !=
          NULL) {
    iterator->mapping = mapping;
    *out = iterator;
    return HANSA_OK;
  }
  close_iterator(iterator);
  return status_export(false, &error, message);
}

static Value *apply(MappingIterator *iterator, Value *element, Error *error) {
  Routine *routine = iterator->routine;
  const Value *captured = iterator->mapping->captured;
  const Type *type = routine->lambda->type;
  value_views(element, type->parameter, routine->inputs);
  for (size_t i = 0; i < captured->count; i++)
    routine->inputs[routine->parameter_count + i] = view_of(captured->items[i]);
  machine_watch(iterator->machine, activity()->cancelled);
  return routine_advance(routine, error) ? value_from_leaves(type->result, routine->outputs, error)
                                         : NULL;
}

static HansaStatus read_next(void *state, HansaValue **out, HansaError *message) {
  MappingIterator *iterator = state;
  const Mapping *mapping = iterator->mapping;
  Error error = {0};
  Value *element = NULL;
  bool ok = iterator_next(mapping->source, mapping->lambda->type->parameter, &iterator->source,
                          &element, &error);
  *out = element != NULL ? (HansaValue *)apply(iterator, element, &error) : NULL;
  ok = ok && (element == NULL || *out != NULL);
  value_release(element);
  return status_export(ok, &error, message);
}

static void destroy_mapping(void *state) {
  Mapping *mapping = state;
  value_release(mapping->source);
  value_release(mapping->captured);
  unit_release(mapping->unit);
  memory_free(mapping);
}

static size_t depth_of(const HansaIterable *source) {
  return source->open == open_iterator ? ((const Mapping *)source->state)->depth : 0;
}

bool iterable_is_mapped_lazily(const Value *iterable) {
  const HansaIterable *source = iterable_source(iterable);
  return source->extent != HANSA_FINITE && depth_of(source) < MAX_MAP_DEPTH;
}

Value *routine_map_iterable(const Routine *routine, Value *iterable, Error *error) {
  Value *captured = value_container(VALUE_STRUCT, routine->captures.count, error);
  for (size_t i = 0; captured != NULL && i < routine->captures.count; i++) {
    size_t input = routine->parameter_count + i;
    captured = value_fill(
        captured, i,
        view_value(&routine->inputs[input], routine->input_types[input]->shape.dtype, error));
  }
  Mapping *mapping = captured != NULL ? memory_allocate(1, sizeof *mapping, error) : NULL;
  if (mapping == NULL) return value_release(captured), NULL;
  const HansaIterable *source = iterable_source(iterable);
  *mapping = (Mapping){unit_retain(machine_unit(routine->machine)), routine->lambda,
                       value_retain(iterable), captured, depth_of(source) + 1};
  return iterable_create(&(HansaIterable){sizeof(HansaIterable), open_iterator, read_next,
                                          close_iterator, destroy_mapping, mapping,
                                          .extent = source->extent},
                         error);
}
