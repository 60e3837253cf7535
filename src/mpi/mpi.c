/* The MPI module: rank 0 calls, and the other ranks answer. MPI's own errors abort every rank. */
#include <math.h>
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "service/transport.h"

enum { TAG_HEAD = 1, TAG_BODY = 2 };

/* A request has its method as the text, and a reply its detail. An empty method ends the job. */
typedef struct {
  int code;
  size_t length;
  char text[sizeof((Reply){0}).detail];
} Head;

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

/* A blocking call would spin, and take a core from the clients' work. */
static void idle_until_done(MPI_Request *request) {
  double began = clock_seconds();
  for (int done = 0; MPI_Test(request, &done, MPI_STATUS_IGNORE), !done;) {
    double waited = clock_seconds() - began;
    if (waited < 5e-4)
      sched_yield();
    else
      nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * fmin(waited / 64, 5e-3))}, NULL);
  }
}

static void send_bytes(int rank, int tag, const void *bytes, size_t length) {
  MPI_Request request;
  MPI_Isend(bytes, (int)length, MPI_BYTE, rank, tag, MPI_COMM_WORLD, &request);
  idle_until_done(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void receive_bytes(int rank, int tag, void *bytes, size_t length) {
  MPI_Request request;
  MPI_Irecv(bytes, (int)length, MPI_BYTE, rank, tag, MPI_COMM_WORLD, &request);
  idle_until_done(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void send_message(int rank, int code, const char *text, Parcel body) {
  Head head = {code, .length = body.length};
  snprintf(head.text, sizeof head.text, "%s", text);
  send_bytes(rank, TAG_HEAD, &head, offsetof(Head, text) + strlen(head.text) + 1);
  if (body.length > 0) send_bytes(rank, TAG_BODY, body.bytes, body.length);
  memory_free(body.bytes);
}

/* A body that is not received would be taken for the next, so there is no way on without one. */
static Parcel receive_message(int rank, Head *head) {
  receive_bytes(rank, TAG_HEAD, head, sizeof *head);
  Parcel body = {memory_resize(NULL, head->length + 1, 1, &(Error){0}), head->length};
  if (body.bytes == NULL) MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  if (body.length > 0) receive_bytes(rank, TAG_BODY, body.bytes, body.length);
  return body;
}

static void *connect_rank(const Transport *transport, const char *address, const Tls *tls,
                          Error *error) {
  (void)transport;
  (void)tls;
  int *rank = memory_allocate(1, sizeof *rank, error);
  if (rank != NULL) *rank = (int)strtol(address, NULL, 10);
  return rank;
}

static bool is_ready(void *channel, double seconds) {
  (void)channel, (void)seconds;
  return true;
}

static void call(void *channel, const char *method, Parcel body, double seconds, Patience *patience,
                 Reply *reply) {
  (void)seconds, (void)patience;
  Head head;
  pthread_mutex_lock(&turn);
  send_message(*(int *)channel, 0, method, body);
  reply->body = receive_message(*(int *)channel, &head);
  pthread_mutex_unlock(&turn);
  reply->code = head.code;
  snprintf(reply->detail, sizeof reply->detail, "%s", head.text);
}

static bool start(int *rank, int *rank_count, Error *error) {
  int has_started, level;
  MPI_Initialized(&has_started);
  if (has_started)
    return fail(error, HANSA_USAGE_ERROR, "a process can run only one job with --mpi");
  MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  MPI_Comm_size(MPI_COMM_WORLD, rank_count);
  return true;
}

static void serve(Handler *handle, void (*work)(void *state), void *state) {
  for (Head head;;) {
    Incoming incoming = {head.text, "rank 0", receive_message(0, &head), .patience = NULL};
    if (head.text[0] == '\0') {
      memory_free(incoming.body.bytes);
      return;
    }
    Reply reply = {0};
    handle(state, &incoming, &reply);
    send_message(0, reply.code, reply.detail, reply.body);
    work(state);
  }
}

static void finish(void) {
  int rank, count;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &count);
  for (int other = 1; rank == 0 && other < count; other++) send_message(other, 0, "", (Parcel){0});
  MPI_Finalize();
}

__attribute__((visibility("default")))
const MpiModule hansa_module = {MODULE_VERSION,
                                {connect_rank, is_ready, call, .disconnect = memory_free},
                                start,
                                serve,
                                finish};
