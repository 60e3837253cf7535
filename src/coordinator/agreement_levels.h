/* Gathers the sites' classes and levels, and refuses sites that spell them differently. Only sums
 * reach the coordinator, so it learns which sets of levels there are, and not who has which. */
#ifndef HANSA_COORDINATOR_AGREEMENT_LEVELS_H
#define HANSA_COORDINATOR_AGREEMENT_LEVELS_H

#include "clients/query.h"

/* The levels of one column at one or more sites. */
typedef struct {
  size_t place; /* see PLACE_CLASSES */
  Names levels;
  size_t site_count;
  size_t camp; /* sets that share a level, even through others, have the same */
} LevelSet;

/* The query's request asks for LEVELS. Gives the chosen sites' sets by place, in the arena. Their
 * texts last as long as the query. */
LevelSet *level_sets_ask(Query *query, Arena *arena, size_t *count, Error *error);
/* Whether the sets of one column spell their levels differently, so that sites with the default
 * rules could not train together. It rewrites those that differ only in case. */
bool level_sets_clash(const char *column, LevelSet *sets, size_t count, Arena *arena, bool *clash,
                      Error *error);
/* Adds the flags that would read a column's own levels as the wanted ones, each after a space. */
void levels_add_maps(Text *maps, const char *column, Names own, Names wanted, Error *error);

/* The query's request asks for LEVELS of the draft's columns, which it then gives their levels.
 * With `checks_positive`, all sites test the same --positive, and so must spell their labels alike.
 */
bool levels_agree(Query *query, Dataset *draft, bool checks_positive, Error *error);

#endif
