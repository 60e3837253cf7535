#include "runtime/stage/pass.h"

bool team_create(Team *team, Pool *pool, Error *error) {
  *team = (Team){pool, NULL, memory_allocate(pool_thread_count(pool), sizeof(Machine *), error),
                 pool_thread_count(pool)};
  return team->machines != NULL;
}

void team_destroy(Team *team) {
  for (size_t i = 0; team->machines != NULL && i < team->count; i++)
    machine_destroy(team->machines[i]);
  memory_free((void *)team->machines);
}

Routine *team_routine(Team *team, size_t thread, const Node *lambda, size_t carried, Error *error) {
  Machine **machine = &team->machines[thread];
  if (*machine == NULL) *machine = machine_create(error);
  if (*machine == NULL) return NULL;
  machine_watch(*machine, team->cancelled);
  return machine_routine(*machine, lambda, carried, error);
}
