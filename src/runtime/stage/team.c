#include "runtime/stage/pass.h"

bool team_create(Team *team, Pool *pool, Spares *spares, Unit *unit, Error *error) {
  *team = (Team){.pool = pool, .spares = spares, .unit = unit, .count = pool_thread_count(pool)};
  team->machines = memory_allocate(team->count, sizeof(Machine *), error);
  return team->machines != NULL;
}

void team_destroy(Team *team) {
  for (size_t i = 0; team->machines != NULL && i < team->count; i++)
    machine_destroy(team->machines[i]);
  memory_free((void *)team->machines);
}

Routine *team_routine(Team *team, size_t thread, const Node *lambda, size_t carried, Error *error) {
  Machine **machine = &team->machines[thread];
  if (*machine == NULL) *machine = machine_create(team->spares, team->unit, error);
  if (*machine == NULL) return NULL;
  machine_watch(*machine, team->cancelled);
  return machine_routine(*machine, lambda, carried, error);
}
