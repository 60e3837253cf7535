/* Loads the parts of a training: the model, the algorithm, the optimizers and the aggregators. Each
 * is a module of the library, a file, or something that a host has attached. */
#ifndef HANSA_PROGRAMS_PARTS_H
#define HANSA_PROGRAMS_PARTS_H

#include "programs/compilation.h"

/* Refuses an unknown name or a missing file, which is worth knowing before the data is loaded. */
bool parts_check(const Options *options, Error *error);
/* Whether the option chooses a part, and names a file or something that a host lends. */
bool part_is_own_code(const Options *options, OptionId id);
bool parts_have_own_code(const Options *options);
/* Whether a host lends any, which then have no text. */
bool parts_are_attached(const Options *options);
/* The algorithm's setting `clusters`, or 0 if it has none and so learns from labels. */
bool parts_count_clusters(Types *types, const Options *options, uint32_t *count, Error *error);

/* Opens a compilation with the options' settings. With `plain`, whatever the options say of the
 * algorithm, the server and the aggregator is passed over, which leaves the clients' own training.
 */
bool parts_open(Compilation *compilation, Types *types, const Options *options, bool regression,
                bool plain, Error *error);
/* A struct of modules: model, algorithm, client_optimizer, server_optimizer, and as `aggregator` a
 * list of them. */
const Term *parts_load(Compilation *compilation, const Options *options, bool plain);

#endif
