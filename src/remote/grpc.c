#include "remote/grpc.h"

#include <assert.h>
#include <grpc/support/log.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"

enum { PING_MILLISECONDS = 20000 };

__attribute__((visibility("default"))) const RemoteModule hansa_module = {
    MODULE_VERSION,
    {client_connect, client_is_ready, client_call, client_disconnect, .is_distant = true},
    server_run,
    &openssl_certifier};

static void log_nothing(gpr_log_func_args *entry) { (void)entry; }

/* GRPC_VERBOSITY brings back gRPC's own log, which has the cause of a failed handshake. */
static void start(void) {
  if (getenv("GRPC_VERBOSITY") == NULL) gpr_set_log_function(log_nothing);
  grpc_init();
}

void arguments_add_text(Arguments *arguments, const char *key, const char *value) {
  assert(arguments->all.num_args < MAX_ARGUMENTS);
  arguments->items[arguments->all.num_args++] =
      (grpc_arg){GRPC_ARG_STRING, (char *)key, {.string = (char *)value}};
}

void arguments_add(Arguments *arguments, const char *key, int value) {
  assert(arguments->all.num_args < MAX_ARGUMENTS);
  arguments->items[arguments->all.num_args++] =
      (grpc_arg){GRPC_ARG_INTEGER, (char *)key, {.integer = value}};
}

/* Pings tell a dead link from a long call, so no number of them is too many. */
void arguments_start(Arguments *arguments, size_t max_message_bytes) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start);
  arguments->all = (grpc_channel_args){0, arguments->items};
  arguments_add(arguments, GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, (int)max_message_bytes);
  /* A small compressed message could grow past that limit before it is checked. */
  arguments_add(arguments, GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET,
                1 << GRPC_COMPRESS_NONE);
  arguments_add(arguments, GRPC_ARG_KEEPALIVE_TIME_MS, PING_MILLISECONDS);
  arguments_add(arguments, GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 3 * PING_MILLISECONDS);
  arguments_add(arguments, GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  arguments_add(arguments, GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments_add(arguments, GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
}

gpr_timespec time_after(double seconds) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_micros((int64_t)(seconds * 1e6), GPR_TIMESPAN));
}

grpc_byte_buffer *buffer_from_parcel(Parcel parcel) {
  grpc_slice slice = grpc_slice_new(parcel.bytes, parcel.length, memory_free);
  grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(&slice, 1);
  grpc_slice_unref(slice);
  return buffer;
}

Parcel parcel_from_buffer(grpc_byte_buffer *buffer) {
  Parcel parcel = {memory_resize(NULL, grpc_byte_buffer_length(buffer) + 1, 1, &(Error){0}), 0};
  grpc_byte_buffer_reader reader;
  if (parcel.bytes != NULL && grpc_byte_buffer_reader_init(&reader, buffer)) {
    for (grpc_slice *slice; grpc_byte_buffer_reader_peek(&reader, &slice);
         parcel.length += GRPC_SLICE_LENGTH(*slice))
      memcpy(parcel.bytes + parcel.length, GRPC_SLICE_START_PTR(*slice), GRPC_SLICE_LENGTH(*slice));
    grpc_byte_buffer_reader_destroy(&reader);
  }
  grpc_byte_buffer_destroy(buffer);
  return parcel;
}

bool batch_run(grpc_call *call, grpc_completion_queue *queue, const grpc_op *operations,
               size_t count, Patience *patience) {
  void *tag = (void *)operations;
  if (grpc_call_start_batch(call, operations, count, tag, NULL) != GRPC_CALL_OK) return false;
  for (;;) {
    grpc_event event = grpc_completion_queue_pluck(queue, tag, time_after(0.1), NULL);
    if (event.type == GRPC_OP_COMPLETE) return event.success;
    if (patience != NULL && !patience->lasts(patience)) grpc_call_cancel(call, NULL);
  }
}

void queue_destroy(grpc_completion_queue *queue) {
  grpc_completion_queue_shutdown(queue);
  grpc_completion_queue_destroy(queue);
}
