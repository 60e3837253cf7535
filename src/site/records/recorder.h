/* Writes a running site's log as calls come and go, and files the jobs that need approval. An
 * answer belongs to the job of its permit. Anything else belongs to the last job that its
 * connection described. */
#ifndef HANSA_SITE_RECORDS_RECORDER_H
#define HANSA_SITE_RECORDS_RECORDER_H

#include "service/host.h"
#include "site/budget.h"
#include "site/job_cache.h"

enum { MAX_KNOWN_CALLERS = 64 };

typedef struct {
  Digest connection;
  size_t seen_at;
  Digest request; /* of what describes its job */
  JobDigests digests;
  json_object *about; /* that job, in words */
  bool is_accepted;   /* and the log says so */
} KnownCaller;

/* Thread-safe. Set the first three members. */
typedef struct {
  JobCache *jobs;
  SiteBudget *budget;
  pthread_mutex_t lock;
  KnownCaller callers[MAX_KNOWN_CALLERS];
  size_t sightings;
  atomic_size_t charged_calls; /* of the budget, when the log last gave its epsilon */
} Recorder;

void recorder_destroy(Recorder *recorder);

/* Surround the handling of a call, on its thread. The second logs a refusal that is not yet in the
 * log. If the job awaits approval, it gives its digest, and otherwise an empty one. */
void recorder_begin_call(const Incoming *incoming);
Digest recorder_end_call(Recorder *recorder, const Reply *reply);

/* Logs what the site made of a request: that it is accepted, or else the error that the caller will
 * be told. Gives whether it is accepted and logged. */
bool recorder_note_verdict(Recorder *recorder, const Wire__ClientRequest *request, bool is_accepted,
                           Error *error);
/* A release with no type is the list of columns. */
bool recorder_note_release(Recorder *recorder, const Release *release, Error *error);

#endif
