/* The stacks of executors that Hansa builds. Executors with equal numbers of clients are shared
 * within a stack, so a tree costs memory for each level, not for each leaf. */
#include "base/sizes.h"
#include "runtime/factory.h"

/* Takes the child. */
static Executor *wrap(Executor *(*outer)(Executor *child, Error *error), Executor *child,
                      Error *error) {
  Executor *executor = outer(child, error);
  executor_release(child);
  return executor;
}

/* TFF's: resolving, federating, resolving, sequence, resolving, leaf. */
static Executor *make_layered(Engine *engine, size_t client_count, Error *error) {
  Executor *leaf = wrap(resolving_executor, leaf_executor(engine, error), error);
  leaf = wrap(resolving_executor, wrap(sequence_executor, leaf, error), error);
  Executor *federating =
      leaf != NULL ? federating_executor(engine, client_count, 0, leaf, error) : NULL;
  executor_release(leaf);
  return wrap(resolving_executor, federating, error);
}

static size_t thread_limit(const Stack *stack, size_t client_count) {
  size_t limit =
      stack->clients_per_thread > 0 ? divide_up(client_count, stack->clients_per_thread) : 0;
  size_t calls = stack->max_concurrent_calls;
  return calls > 0 && (limit == 0 || calls < limit) ? calls : limit;
}

static Executor *make_leaf(const Stack *stack, Engine *engine, size_t client_count, Error *error) {
  if (stack->inner != NULL) return factory_executor(stack->inner, client_count, error);
  switch (stack->kind) {
  case STACK_COMPILED:
    return federating_executor(engine, client_count, thread_limit(stack, client_count), NULL,
                               error);
  case STACK_REFERENCE: return reference_executor(engine, client_count, error);
  case STACK_LAYERED: return make_layered(engine, client_count, error);
  case STACK_UNPLACED: break;
  }
  if (client_count == 0) return leaf_executor(engine, error);
  error_set(error, HANSA_USAGE_ERROR, "an unplaced stack has no clients, but the call has %zu",
            client_count);
  return NULL;
}

typedef Executor *PartMaker(const Stack *stack, Engine *engine, size_t client_count, Error *error);

/* The first `larger` parts get `size` clients, and the others `rest`. */
typedef struct {
  size_t count, larger, size, rest;
} Split;

static Executor *make_split(const Stack *stack, Engine *engine, Split split, PartMaker *make,
                            Error *error) {
  Executor **children = memory_allocate(split.count, sizeof *children, error);
  Executor *first = children != NULL ? make(stack, engine, split.size, error) : NULL, *last = NULL;
  if (first != NULL && split.larger < split.count) last = make(stack, engine, split.rest, error);
  for (size_t i = 0; first != NULL && i < split.count; i++)
    children[i] = i < split.larger ? first : last;
  Executor *executor =
      first != NULL ? composing_executor(engine, children, split.count, error) : NULL;
  executor_release(first);
  executor_release(last);
  memory_free((void *)children);
  return executor;
}

static Executor *make_tree(const Stack *stack, Engine *engine, size_t client_count, Error *error) {
  size_t fanout = stack->max_fanout, full = fanout;
  if (fanout == 0 || client_count <= fanout) return make_leaf(stack, engine, client_count, error);
  while (divide_up(client_count, full) > fanout) full *= fanout;
  Split split = {divide_up(client_count, full), client_count / full, full, client_count % full};
  return make_split(stack, engine, split, make_tree, error);
}

static Executor *make_subrounds(const Stack *stack, Engine *engine, size_t client_count,
                                Error *error) {
  size_t count = stack->subrounds < client_count ? stack->subrounds : client_count;
  if (count <= 1) return make_tree(stack, engine, client_count, error);
  size_t size = divide_up(client_count, count);
  Split split = {count, client_count - (size - 1) * count, size, size - 1};
  return make_split(stack, engine, split, make_tree, error);
}

static Executor *make_stack(void *state, Engine *engine, size_t client_count, Error *error) {
  const Stack *stack = state;
  size_t calls = stack->max_concurrent_calls;
  if (calls > 0 && divide_up(client_count, calls) >= 4)
    activity_warn("with at most %zu calls at once, %zu clients take %zu turns", calls, client_count,
                  divide_up(client_count, calls));
  Executor *executor = make_subrounds(stack, engine, client_count, error);
  if (stack->caching) executor = wrap(caching_executor, executor, error);
  if (stack->sizes == NULL) return executor;
  Executor *sizing = sizing_executor(executor, stack->sizes, error);
  executor_release(executor);
  return sizing;
}

static void destroy_stack(void *state) {
  factory_release(((Stack *)state)->inner);
  memory_free(state);
}

Factory *stack_factory(Engine *engine, const Stack *stack, Error *error) {
  if (stack->max_fanout == 1 || stack->subrounds > MAX_SUBROUNDS) {
    error_set(error, HANSA_USAGE_ERROR,
              "a fan-out is at least 2, and there are at most %d subrounds", MAX_SUBROUNDS);
    return NULL;
  }
  Stack *kept = memory_allocate(1, sizeof *kept, error);
  if (kept == NULL) return NULL;
  *kept = *stack;
  factory_retain(kept->inner);
  bool fresh = stack->inner != NULL && factory_is_fresh(stack->inner);
  return factory_create(engine, (Maker){make_stack, destroy_stack, kept, fresh, stack->inner},
                        error);
}

Executor *compose_tree(Engine *engine, Executor *const *children, size_t count, size_t max_fanout,
                       Error *error) {
  if (max_fanout == 0 || count <= max_fanout)
    return composing_executor(engine, children, count, error);
  size_t group_count = divide_up(count, max_fanout), made = 0;
  Executor **groups = memory_allocate(group_count, sizeof *groups, error);
  for (; groups != NULL && made < group_count; made++) {
    size_t first = made * max_fanout, left = count - first;
    groups[made] =
        composing_executor(engine, children + first, left < max_fanout ? left : max_fanout, error);
    if (groups[made] == NULL) break;
  }
  Executor *root =
      made == group_count ? compose_tree(engine, groups, group_count, max_fanout, error) : NULL;
  for (size_t i = 0; i < made; i++) executor_release(groups[i]);
  memory_free((void *)groups);
  return root;
}
