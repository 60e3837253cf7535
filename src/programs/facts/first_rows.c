#include "programs/facts/first_rows.h"

enum { MOST_ROWS = 6 };

typedef struct {
  Builder *builder;
  const Dataset *dataset;
  uint32_t count;
} Sampler;

static const Term *copy_rows(void *state, Workspace *workspace, const Term *const *arguments) {
  (void)arguments;
  const Sampler *sampler = state;
  const BatchLayout *layout = &sampler->dataset->layout;
  const Term *columns[MAX_BATCH_COLUMNS] = {0};
  const char *names[MAX_BATCH_COLUMNS];
  Value *batch = batch_copy(layout, &sampler->dataset->train, (RowRange){0, sampler->count},
                            sampler->builder->error);
  for (size_t i = 0; batch != NULL && i < layout->count; i++) {
    columns[i] =
        term_node(workspace, node_literal(sampler->builder, value_retain(batch->items[i])));
    names[i] = layout->fields[i].name;
  }
  value_release(batch);
  return batch != NULL ? term_struct(workspace, columns, names, layout->count) : NULL;
}

const Term *first_rows(Builder *builder, Workspace *workspace, const Dataset *dataset,
                       bool are_secret) {
  Sampler *sampler = builder_allocate(builder, 1, sizeof *sampler);
  if (sampler == NULL) return NULL;
  size_t count = are_secret || dataset->is_remote ? 0 : dataset->train.count;
  *sampler = (Sampler){builder, dataset, (uint32_t)(count < MOST_ROWS ? count : MOST_ROWS)};
  return term_host(workspace, &(HostFunction){"rows", .emit = copy_rows, .state = sampler});
}
