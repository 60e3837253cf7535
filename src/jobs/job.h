/* Connects a running command to its caller: who listens to its results, how it is stopped, and what
 * the caller has lent it. */
#ifndef HANSA_JOBS_JOB_H
#define HANSA_JOBS_JOB_H

#include <locale.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/activity.h"
#include "base/text.h"
#include "data/dataset.h"
#include "formats/json.h"
#include "formats/protobuf.h"
#include "service/transport.h"
#include "types/type.h"

typedef struct {
  const Attachments *attachments;
  Types *types;
  size_t thread_count;            /* by --threads */
  const atomic_bool *interrupted; /* stop at once, even inside a round */
  HansaListener *listener;        /* may be NULL */
  void *context;
  bool omits_json;             /* the listener reads only text */
  HansaSupervisor *supervisor; /* may be NULL */
  void *supervisor_state;
  const struct HansaEngine *lent_engine; /* may be NULL */
  Resolver resolver;                     /* of the externals that a worker is sent; may be empty */
  locale_t listener_locale;
  pthread_mutex_t speaking; /* any thread may emit */
  atomic_bool cancelled;    /* the listener has asked to stop */
  const MpiModule *mpi;     /* under --mpi, where this is rank 0 */
  int rank_count;
} Job;

void job_emit(Job *job, const HansaEvent *event);
/* A result for people and, unless it is NULL, for programs. Empties the text. */
bool job_result(Job *job, Text *text, json_object *object, Error *error);
/* Writes the text to the file or, if the path is NULL, gives it as a result. Empties it. */
bool job_output(Job *job, const char *path, Text *text, Error *error);
/* For a result that is a table of many lines: gives them once there are enough to be worth an event
 * or, with JSON, at once. The caller gives what is left at the end. */
bool job_result_row(Job *job, Text *lines, json_object *object, Error *error);
/* A warning, for whoever takes a callback. */
void job_warn(void *job, const char *message);
/* Turns what a program prints into events. */
Printer job_printer(Job *job);
/* An event that is only a sentence. */
void job_say(Job *job, HansaEventKind kind, const char *format, ...) PRINTF_LIKE(3, 4);

/* Lets the readers use the job's attachments and threads, and warn its listener. */
void job_equip_data(Job *job, DataOptions *data);

#endif
