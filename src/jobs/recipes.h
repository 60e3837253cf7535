/* Clients that a site or a rank holds itself, as values that travel only as a recipe. */
#ifndef HANSA_JOBS_RECIPES_H
#define HANSA_JOBS_RECIPES_H

#include "formats/wire/wire.h"
#include "jobs/clients.h"
#include "service/methods.h"

/* What a coordinator may do with an option, at a site. */
typedef enum {
  REACH_NONE,
  REACH_REPEAT, /* it may only say what the site has said */
  REACH_ROWS,   /* it chooses rows or columns, which a strict site does not allow */
  REACH_FREE
} Reach;

Reach option_reach(OptionId id);
/* Refuses options that mean nothing where sites hold the data. */
bool recipes_check_options(const Options *options, Error *error);

/* An empty recipe with the options that a site, or else a rank, reads. The packer owns it. */
Wire__Recipe *recipe_create(Packer *packer, const Options *options, bool for_sites);

/* A random name, which tells a site that it has not been asked this before. */
char *recipe_name_run(Packer *packer);

/* Borrowed by the value, and read only while a call that has it lasts. */
typedef struct {
  Wire__Recipe recipe;
  Value *local;            /* the same clients, held here too; NULL for sites */
  const uint32_t *numbers; /* of those clients in the data; NULL if they are 0, 1, 2 and so on */
  const Clients *clients;  /* whose memory goes with them, or NULL */
  Types *types;
} Order;

/* Takes `local`, also on failure. */
Value *recipe_clients(const Order *order, size_t count, Error *error);

#endif
