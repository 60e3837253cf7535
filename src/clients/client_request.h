/* Stands in for clients that a site or an MPI rank holds. Their rows never travel. The coordinator
 * sends a client request, which describes the job and names the clients, and the receiver makes
 * them from its own data. */
#ifndef HANSA_CLIENTS_CLIENT_REQUEST_H
#define HANSA_CLIENTS_CLIENT_REQUEST_H

#include "base/digest.h"
#include "clients/clients.h"
#include "formats/wire/wire.h"
#include "service/methods.h"

/* What a coordinator may do with an option, at a site. */
typedef enum {
  REACH_NONE,
  REACH_REPEAT, /* it may only say what the site has said */
  REACH_ROWS,   /* it chooses rows or columns, which a strict site does not allow */
  REACH_FREE
} Reach;

Reach option_reach(OptionId id);
/* Whether the option, as it is given, is part of the job that a site is sent and approves. */
bool option_is_of_job(const Options *options, OptionId id);
/* Refuses options that mean nothing where sites hold the data. */
bool client_request_check_options(const Options *options, Error *error);

/* A request that has only the job: the options that a site, or else a rank, reads. The packer owns
 * it. */
Wire__ClientRequest *client_request_create(Packer *packer, const Options *options, bool for_sites);

/* What a site's owner approves. It covers the job's options, whatever their order and however their
 * numbers are written, and the stages of the caller's own code. */
Digest client_request_job_digest(const Wire__ClientRequest *request, const Options *options);
/* A random name, which tells a site that it has not been asked this before. */
char *client_request_name_run(Packer *packer);

/* A column's kind in a site's column list. */
#define KIND_NUMBER "number"
#define KIND_CATEGORY "category"
#define KIND_EMPTY "empty"

/* The layout of the vector that a site makes for TALLIES: a count and a sum for the label, and then
 * for each column that is named. */
static inline size_t tallies_count(size_t column_count) { return 2 * (1 + column_count); }

/* For LEVELS, a key's group is "PLACE:TAG". The tag is the same at sites that have the same levels.
 * The place is one of these, or counts on through the columns that are named. */
enum { PLACE_CLASSES, PLACE_LABEL_WORDS /* those that --positive tests */, PLACE_FIRST_COLUMN };

/* The layout of the vector that a site makes for WITHHELD. In a training, a place follows for each
 * column of the description. */
enum {
  WITHHELD_CELLS,
  WITHHELD_TAILS,
  WITHHELD_DETAIL,
  WITHHELD_LABELS,
  WITHHELD_ROWS,
  WITHHELD_TEST,
  OFFERS_TEST, /* these two are not held back */
  GIVES_ROWS,
  WITHHELD_FIRST_COLUMN
};

/* Borrowed by the value, and read only while a call that has it lasts. */
typedef struct {
  Wire__ClientRequest request;
  Value *local;            /* the same clients, held here too; NULL for sites */
  const uint32_t *numbers; /* of those clients in the data; NULL if they are 0, 1, 2 and so on */
  const Clients *clients;  /* whose memory goes with them, or NULL */
  Types *types;
} RequestedClients;

/* Takes `local`, also on failure. */
Value *clients_by_request(const RequestedClients *order, size_t count, Error *error);

#endif
