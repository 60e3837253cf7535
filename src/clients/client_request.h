/* Stands in for clients that a site or an MPI rank holds. Their rows never travel. The coordinator
 * sends a client request, which describes the job and names the clients, and the receiver makes
 * them from its own data. */
#ifndef HANSA_CLIENTS_CLIENT_REQUEST_H
#define HANSA_CLIENTS_CLIENT_REQUEST_H

#include "base/digest.h"
#include "clients/clients.h"
#include "formats/wire/wire.h"
#include "service/methods.h"

/* Whether the flag is part of the job that a site is sent and approves. The attachments may be
 * NULL. */
bool flag_is_of_job(const Flag *flag, const Attachments *attachments);

/* A request that has only the job: the flags that a site, or else a rank, reads. The packer owns
 * it. */
Wire__ClientRequest *client_request_create(Packer *packer, const Job *job, const Flags *flags,
                                           bool for_sites);
/* Says which columns a batch has. NULL, or none, leaves that to the label. */
bool client_request_set_batch(Packer *packer, Wire__ClientRequest *request,
                              const BatchColumns *batch);
/* Borrows the names of the data set's columns. */
bool client_request_name_columns(Packer *packer, Wire__ClientRequest *request,
                                 const Dataset *dataset);

/* What a site's owner approves. It covers the job's flags, whatever their order and however their
 * numbers are written, and the stages and columns of the caller's own code. It passes over the flag
 * `left_out`, which may be "". */
Digest client_request_job_digest(const Wire__ClientRequest *request, const Flags *flags,
                                 const Attachments *attachments, const char *left_out);
/* A random name, which tells a site that it has not been asked this before. */
char *client_request_name_run(Packer *packer);

/* The layout of the vector that a site makes for TALLIES: a count and a sum for each standardised
 * label, and then for each column that is named. */
static inline size_t tallied_label_count(const Dataset *dataset) {
  return dataset->label_columns != NULL ? dataset->labels_per_row : 0;
}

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
  WITHHELD_LABEL_VALUES,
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
