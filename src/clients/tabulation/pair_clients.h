/* Presents a grouped frame's columns of numbers to library/statistics/correlation.hansa. */
#ifndef HANSA_CLIENTS_TABULATION_PAIR_CLIENTS_H
#define HANSA_CLIENTS_TABULATION_PAIR_CLIENTS_H

#include "clients/tabulation/tabulation.h"

enum { MAX_CORRELATED = 200 };

/* What a site says, with a 1, of each pair [first, second] whose first column comes earlier. It
 * gives the pair [0, 0], so that the sites are counted. */
enum { GIVES_PAIR, COVERS_PAIR, HIDES_PAIR, PAIR_REMARK_COUNT };

/* Each column's cells, or NULL where the frame has no such numbers. The array is in the arena. It
 * refuses too many columns. */
const double **pair_columns(const GroupedFrame *grouped, const Tabulation *tabulation, Arena *arena,
                            Error *error);

/* {<columns=int32[?],x=float64[?,?]>*}@CLIENTS */
const Type *pair_clients_type(Types *types, Error *error);
/* Each batch has all the columns, none of which is NULL. It keeps things in the arena. */
Value *pair_clients(const GroupedFrame *grouped, const double *const *columns, size_t count,
                    Arena *arena, Error *error);

#endif
