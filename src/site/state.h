/* The folder in which a site keeps its ledger, its memory and its secret. Only its owner can enter
 * it. */
#ifndef HANSA_SITE_STATE_H
#define HANSA_SITE_STATE_H

#include "base/arena.h"
#include "base/digest.h"
#include "site/options.h"

#define SITE_LEDGER_FILE "ledger.csv"

/* Finds the folder and makes it. The path lives in the arena. */
const char *state_open(const SiteOptions *options, const char *name, Arena *arena, Error *error);
/* Reads the secret by which the site chooses rows, which is made on first use. */
bool state_read_secret(const char *folder, Digest *secret, Error *error);

#endif
