#include "data/statistics.h"

#include <string.h>

#include "lang/lang.h"
#include "runtime/program.h"

static Shape summary_shape(const Summaries *summaries) {
  return (Shape){DTYPE_FLOAT64, 2, {(int64_t)summaries->width, sizeof(Moments) / sizeof(double)}};
}

static Value *summarise(void *state, size_t client, Error *error) {
  const Summaries *summaries = state;
  Shape shape = summary_shape(summaries);
  Value *own = value_tensor(&shape, error);
  if (own == NULL) return NULL;
  memset(own->data, 0, shape_bytes(&shape));
  summaries->summarise(summaries->context, client, own->data);
  return own;
}

static const Node *trace_pool(Builder *builder, const Summaries *summaries) {
  Shape shape = summary_shape(summaries);
  const Type *type =
      type_federated(builder->types, type_tensor(builder->types, &shape, builder->error),
                     &placement_clients, false, builder->error);
  Workspace *workspace = workspace_create(builder, NULL, 0);
  const Term *width = term_integer(workspace, shape.dims[0]);
  const Term *pool = term_field(workspace, module_from_library(workspace, "statistics"), "pool");
  return term_trace(workspace, term_call(workspace, pool, &width, NULL, 1), &(Field){.type = type},
                    1);
}

bool statistics_pool(const Summaries *summaries, Moments *pooled, Error *error) {
  static const Backing backing = {.load = summarise};
  Arena arena = {0};
  Builder builder = {.arena = &arena, .types = types_create(error), .error = error};
  const Node *lambda = builder.types != NULL ? trace_pool(&builder, summaries) : NULL;
  Program *program =
      lambda != NULL
          ? program_create(builder.types, lambda, &(ProgramOptions){.pool = summaries->pool}, error)
          : NULL;
  Value *clients = program != NULL ? value_backed(VALUE_FEDERATED, summaries->client_count,
                                                  &backing, (void *)summaries, error)
                                   : NULL;
  Value *result = clients != NULL ? program_call(program, clients, (ProgramCall){0}, error) : NULL;
  bool ok = result != NULL;
  if (ok) memcpy(pooled, result->items[0]->data, summaries->width * sizeof *pooled);
  value_release(result);
  value_release(clients);
  if (program != NULL) program_destroy(program);
  arena_destroy(&arena);
  types_destroy(builder.types);
  return ok;
}
