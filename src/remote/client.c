/* Unary calls through gRPC's C core. */
#include <grpc/support/alloc.h>
#include <stdio.h>

#include "formats/protobuf.h"
#include "remote/grpc.h"

static int refuse_unpinned(const char *name, const char *certificate, void *tls) {
  (void)name;
  return !tls_accepts(tls, certificate);
}

static grpc_channel_credentials *credentials_for(const Tls *tls, Arguments *arguments) {
  if (tls == NULL) return grpc_insecure_credentials_create();
  arguments->items[arguments->all.num_args++] =
      (grpc_arg){GRPC_ARG_STRING, GRPC_SSL_TARGET_NAME_OVERRIDE_ARG, {.string = CERTIFIED_NAME}};
  grpc_ssl_pem_key_cert_pair own = {tls->key, tls->certificate};
  return grpc_ssl_credentials_create_ex(
      tls->authority, &own, &(grpc_ssl_verify_peer_options){refuse_unpinned, (void *)tls, NULL},
      NULL);
}

void *client_connect(const char *address, const Tls *tls, Error *error) {
  Arguments arguments;
  arguments_start(&arguments, MAX_PROTOBUF_BYTES);
  arguments_add(&arguments, GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments_add(&arguments, GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments_add(&arguments, GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments_add(&arguments, GRPC_ARG_ENABLE_RETRIES, 0);
  arguments_add(&arguments, GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  /* Plain traffic that was meant for loopback must not follow a proxy off the machine. */
  arguments_add(&arguments, GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  char target[300];
  snprintf(target, sizeof target, "dns:///%s", address);
  grpc_channel_credentials *credentials = credentials_for(tls, &arguments);
  grpc_channel *channel = grpc_channel_create(target, credentials, &arguments.all);
  grpc_channel_credentials_release(credentials);
  if (channel == NULL)
    error_set(error, HANSA_SYSTEM_ERROR, "gRPC cannot make a channel to %s", address);
  else
    grpc_channel_check_connectivity_state(channel, true);
  return channel;
}

bool client_is_ready(void *channel, double seconds) {
  gpr_timespec end = time_after(seconds);
  grpc_connectivity_state state = grpc_channel_check_connectivity_state(channel, true);
  for (bool changed = true; changed && state != GRPC_CHANNEL_READY;) {
    grpc_completion_queue *queue = grpc_completion_queue_create_for_pluck(NULL);
    grpc_channel_watch_connectivity_state(channel, state, end, queue, queue);
    changed = grpc_completion_queue_pluck(queue, queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL)
                  .success;
    queue_destroy(queue);
    state = grpc_channel_check_connectivity_state(channel, true);
  }
  return state == GRPC_CHANNEL_READY;
}

void client_call(void *channel, const char *method, Parcel body, double seconds, Patience *patience,
                 Reply *reply) {
  grpc_completion_queue *queue = grpc_completion_queue_create_for_pluck(NULL);
  grpc_call *call = grpc_channel_create_call(channel, NULL, GRPC_PROPAGATE_DEFAULTS, queue,
                                             grpc_slice_from_static_string(method), NULL,
                                             time_after(seconds), NULL);
  grpc_byte_buffer *sent = buffer_from_parcel(body), *received = NULL;
  grpc_metadata_array leading = {0}, trailing = {0};
  grpc_status_code status = GRPC_STATUS_INTERNAL;
  grpc_slice detail = grpc_empty_slice();
  grpc_op operations[] = {
      {.op = GRPC_OP_SEND_INITIAL_METADATA},
      {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = sent},
      {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
      {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&leading}},
      {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&received}},
      {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
       .data.recv_status_on_client = {&trailing, &status, &detail, NULL}}};
  batch_run(call, queue, operations, COUNT_OF(operations), patience);
  grpc_byte_buffer_destroy(sent);
  reply->code = (int)status;
  snprintf(reply->detail, sizeof reply->detail, "%.*s", (int)GRPC_SLICE_LENGTH(detail),
           (const char *)GRPC_SLICE_START_PTR(detail));
  if (received != NULL) reply->body = parcel_from_buffer(received);
  if (status == GRPC_STATUS_OK && reply->body.bytes == NULL)
    *reply =
        (Reply){CODE_EXHAUSTED, .detail = "its answer is missing, or there is no memory for it"};
  grpc_slice_unref(detail);
  grpc_metadata_array_destroy(&leading);
  grpc_metadata_array_destroy(&trailing);
  grpc_call_unref(call);
  queue_destroy(queue);
}

void client_disconnect(void *channel) { grpc_channel_destroy(channel); }
