/* Keeps the jobs that need approval, and what the owner has decided about each. A request is a file
 * in the site's state, whose folder is the decision, so a running site sees a new one at once. */
#ifndef HANSA_SITE_RECORDS_REQUESTS_H
#define HANSA_SITE_RECORDS_REQUESTS_H

#include "base/digest.h"
#include "formats/json.h"
#include "hub/protocol.h"

enum { MAX_WAITING_REQUESTS = 100 };

typedef enum { DECISION_NONE, DECISION_WAITING, DECISION_APPROVED, DECISION_DENIED } Decision;

/* A word, such as "waiting". */
const char *decision_name(Decision decision);

Decision requests_find(const char *state, const Digest *job);
/* Makes the job wait. What the owner has been shown of a job is never replaced. */
bool requests_add(const char *state, const Digest *job, json_object *request, Error *error);

/* These give what is for json_object_put, and each request has its "decision". */
json_object *requests_read(const char *state, const Digest *job, Error *error);
/* An array, oldest first, of those whose digests start with `id`, which may be "". */
json_object *requests_list(const char *state, const char *id, Error *error);
/* The one request, or else job of the log, that has that id. A whole digest that has none gives one
 * with no words. */
json_object *requests_pick(const char *state, const char *id, Error *error);

bool requests_decide(const char *state, json_object *request, Decision decision, Error *error);
/* Drops the requests, but for denied ones, whose jobs would take a column that the site has begun
 * to offer, since their owner was shown the columns as they were. Adds their digests to the array.
 */
bool requests_drop_outdated(const char *state, json_object *dropped, Error *error);

#endif
