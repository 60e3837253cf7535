/* Builds programs from the modules of library/statistics, which take their settings as JSON and
 * give their results as JSON.
 *
 * A statistic that needs several passes over the clients has four functions. Each takes `asked`, a
 * struct that is known when compiling.
 *   about(asked)                    its words, such as a title, and the problems that it may report
 *   start(asked, argument, clients) a state at the server, which has a bool `done`
 *   step(asked, state, clients)     the next state
 *   finish(asked, state, clients)   its result, at the server */
#ifndef HANSA_PROGRAMS_STATISTIC_H
#define HANSA_PROGRAMS_STATISTIC_H

#include "formats/json.h"
#include "programs/compilation.h"
#include "programs/digest.h"

typedef enum { STATISTIC_START, STATISTIC_STEP, STATISTIC_FINISH, STATISTIC_PARTS } StatisticPart;

/* The compilation owns it. */
typedef struct {
  const Node *parts[STATISTIC_PARTS];
} Statistic;

/* Of tensors of numbers or bools, and structs of them. What is not finite is written as null. */
json_object *value_to_json(const Value *value, const Type *type, Error *error);

/* Gives what about(asked) does, for json_object_put. */
json_object *statistic_about(Compilation *compilation, const char *module, json_object *asked);
/* The language cannot join texts, so `about` gives words as a text, a number or a list of those. */
void statistic_add_words(json_object *pieces, Text *text);
/* Fails with their `cause` and their `cure`. */
bool statistic_fail(json_object *words, HansaStatus status, Error *error);
/* A closed lambda that calls function(asked, ...) with arguments of those types. */
const Node *statistic_trace(Compilation *compilation, const char *module, const char *function,
                            json_object *asked, const Type *const *types, size_t count);
/* Calls function(asked) on an engine of its own, for a job that has no execution. The result is for
 * json_object_put. */
json_object *statistic_compute(Types *types, const char *module, const char *function,
                               json_object *asked, Error *error);
/* `argument` is a type with no placement. */
bool statistic_build(Compilation *compilation, const char *module, json_object *asked,
                     const Type *argument, const Type *clients, Statistic *statistic);
bool statistic_digest_stages(const Statistic *statistic, Types *types, Digests *digests,
                             Error *error);

#endif
