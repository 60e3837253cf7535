#include "compiler/facts.h"

const Fact *fact_create(Builder *builder, Fact fact) {
  static const Fact clean;
  Fact *kept = builder_allocate(builder, 1, sizeof *kept);
  if (kept == NULL) return &clean;
  *kept = fact;
  return kept;
}

const Fact *fact_of_parts(Builder *builder, Fact fact, const Fact *const *parts, size_t count) {
  fact.parts = builder_allocate(builder, count + 1, sizeof *fact.parts);
  for (fact.count = 0; fact.parts != NULL && fact.count < count; fact.count++)
    fact.parts[fact.count] = parts[fact.count];
  return fact_create(builder, fact);
}

const Fact *fact_part(Builder *builder, const Fact *fact, size_t index) {
  return index < fact->count ? fact->parts[index]
                             : fact_create(builder, (Fact){.taint = fact->taint});
}

static bool have_same_shape(const Fact *a, const Fact *b) {
  return a->shape != NULL && b->shape != NULL && shape_equal(a->shape, b->shape);
}

const Fact *fact_join(Builder *builder, const Fact *a, const Fact *b) {
  if (a == b) return a;
  Fact joined = {taint_join(a->taint, b->taint), .count = a->count > b->count ? a->count : b->count,
                 .length = a->length == b->length ? a->length : 0,
                 .is_data = a->is_data && b->is_data,
                 .shape = have_same_shape(a, b) ? a->shape : NULL};
  joined.parts = builder_allocate(builder, joined.count + 1, sizeof *joined.parts);
  for (size_t i = 0; joined.parts != NULL && i < joined.count; i++)
    joined.parts[i] = fact_join(builder, fact_part(builder, a, i), fact_part(builder, b, i));
  return fact_create(builder, joined);
}

const Fact *fact_tainted(Builder *builder, const Fact *fact, Taint taint) {
  return taint.exposure == EXPOSES_NOTHING
             ? fact
             : fact_create(builder, (Fact){.taint = taint_join(fact_total(fact), taint)});
}

Taint fact_total(const Fact *fact) {
  Taint total = fact->taint;
  for (size_t i = 0; i < fact->count; i++) total = taint_join(total, fact_total(fact->parts[i]));
  return total;
}

static bool bounds_cover(Bounds bounds, Bounds other) {
  return !bounds.are_known ||
         (other.are_known && bounds.least <= other.least && bounds.most >= other.most);
}

bool fact_covers(const Fact *fact, const Fact *other) {
  if ((fact->is_data && !other->is_data) || !bounds_cover(fact->bounds, other->bounds) ||
      (fact->shape != NULL && !have_same_shape(fact, other)) ||
      (fact->sample != NULL && fact->sample != other->sample) ||
      (fact->length != 0 && fact->length != other->length))
    return false;
  if (fact->count == 0) return fact->taint.exposure >= fact_total(other).exposure;
  bool covers = other->count == 0 || fact->taint.exposure >= other->taint.exposure;
  for (size_t i = 0; covers && i < fact->count; i++)
    covers = fact_covers(fact->parts[i],
                         i < other->count ? other->parts[i] : &(Fact){.taint = other->taint});
  return covers && fact->taint.exposure >= other->taint.exposure;
}
