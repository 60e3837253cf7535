/* Unary calls through gRPC's C core. */
#include <grpc/support/alloc.h>
#include <stdio.h>

#include "base/memory.h"
#include "formats/protobuf.h"
#include "remote/grpc.h"
#include "remote/verifier.h"

/* A site's hub may be down for long, and many sites then try it. */
enum { MOST_BACKOFF_MS = 1000, MOST_DIALLING_BACKOFF_MS = 8000 };

typedef struct {
  grpc_channel *grpc;
  Verifier *verifier; /* or NULL */
  char *token;        /* or NULL */
} Channel;

static grpc_channel_credentials *secure_credentials(const Tls *tls, Verifier *verifier) {
  grpc_tls_identity_pairs *own = tls->certificate != NULL ? grpc_tls_identity_pairs_create() : NULL;
  if (own != NULL) grpc_tls_identity_pairs_add_pair(own, tls->key, tls->certificate);
  grpc_tls_certificate_provider *provider =
      grpc_tls_certificate_provider_static_data_create(tls->authority, own);
  grpc_tls_credentials_options *options = grpc_tls_credentials_options_create();
  grpc_tls_credentials_options_set_certificate_provider(options, provider);
  grpc_tls_certificate_provider_release(provider);
  grpc_tls_credentials_options_watch_root_certs(options);
  if (own != NULL) grpc_tls_credentials_options_watch_identity_key_cert_pairs(options);
  verifier_install(verifier, options);
  return grpc_tls_credentials_create(options);
}

static void choose_arguments(const Tls *tls, Arguments *arguments) {
  const char *proxy = tls != NULL ? tls->proxy : NULL;
  arguments_start(arguments, MAX_PROTOBUF_BYTES);
  arguments_add(arguments, GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments_add(arguments, GRPC_ARG_MAX_RECONNECT_BACKOFF_MS,
                tls != NULL && tls->dials_out ? MOST_DIALLING_BACKOFF_MS : MOST_BACKOFF_MS);
  arguments_add(arguments, GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments_add(arguments, GRPC_ARG_ENABLE_RETRIES, 0);
  arguments_add(arguments, GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  /* Plain traffic that was meant for loopback must not follow a proxy off the machine. */
  arguments_add(arguments, GRPC_ARG_ENABLE_HTTP_PROXY, proxy != NULL);
  if (proxy != NULL) arguments_add_text(arguments, GRPC_ARG_HTTP_PROXY, proxy);
  if (proxy != NULL && tls->proxy_header != NULL)
    arguments_add_text(arguments, "grpc.http_connect_headers", tls->proxy_header);
  if (tls != NULL) arguments_add_text(arguments, GRPC_SSL_TARGET_NAME_OVERRIDE_ARG, CERTIFIED_NAME);
}

void client_disconnect(void *state) {
  Channel *channel = state;
  if (channel->grpc != NULL) grpc_channel_destroy(channel->grpc);
  verifier_release(channel->verifier);
  memory_free(channel->token);
  memory_free(channel);
}

void *client_connect(const Transport *transport, const char *address, const Tls *tls,
                     Error *error) {
  (void)transport;
  Channel *channel = memory_allocate(1, sizeof *channel, error);
  if (channel == NULL) return NULL;
  if (tls != NULL && ((channel->verifier = verifier_create(tls, error)) == NULL ||
                      (tls->token != NULL && (channel->token = memory_copy_text(
                                                  tls->token, strlen(tls->token), error)) == NULL)))
    return client_disconnect(channel), NULL;
  Arguments arguments;
  choose_arguments(tls, &arguments);
  char target[300];
  snprintf(target, sizeof target, "dns:///%s", address);
  grpc_channel_credentials *credentials =
      tls != NULL ? secure_credentials(tls, channel->verifier) : grpc_insecure_credentials_create();
  channel->grpc = grpc_channel_create(target, credentials, &arguments.all);
  grpc_channel_credentials_release(credentials);
  if (channel->grpc != NULL)
    return grpc_channel_check_connectivity_state(channel->grpc, true), channel;
  error_set(error, HANSA_SYSTEM_ERROR, "gRPC cannot make a channel to %s", address);
  return client_disconnect(channel), NULL;
}

bool client_is_ready(void *state, double seconds) {
  grpc_channel *channel = ((Channel *)state)->grpc;
  gpr_timespec end = time_after(seconds);
  grpc_connectivity_state now = grpc_channel_check_connectivity_state(channel, true);
  for (bool changed = true; changed && now != GRPC_CHANNEL_READY;) {
    grpc_completion_queue *queue = grpc_completion_queue_create_for_pluck(NULL);
    grpc_channel_watch_connectivity_state(channel, now, end, queue, queue);
    changed = grpc_completion_queue_pluck(queue, queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL)
                  .success;
    queue_destroy(queue);
    now = grpc_channel_check_connectivity_state(channel, true);
  }
  return now == GRPC_CHANNEL_READY;
}

void client_call(void *state, const char *method, Parcel body, double seconds, Patience *patience,
                 Reply *reply) {
  Channel *channel = state;
  grpc_metadata token = {
      .key = grpc_slice_from_static_string(TOKEN_KEY),
      .value = grpc_slice_from_copied_string(channel->token != NULL ? channel->token : "")};
  grpc_completion_queue *queue = grpc_completion_queue_create_for_pluck(NULL);
  grpc_call *call = grpc_channel_create_call(channel->grpc, NULL, GRPC_PROPAGATE_DEFAULTS, queue,
                                             grpc_slice_from_static_string(method), NULL,
                                             time_after(seconds), NULL);
  grpc_byte_buffer *sent = buffer_from_parcel(body), *received = NULL;
  grpc_metadata_array leading = {0}, trailing = {0};
  grpc_status_code status = GRPC_STATUS_INTERNAL;
  grpc_slice detail = grpc_empty_slice();
  grpc_op operations[] = {
      {.op = GRPC_OP_SEND_INITIAL_METADATA,
       .data.send_initial_metadata = {channel->token != NULL, .metadata = &token}},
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
  if (status == GRPC_STATUS_UNAVAILABLE && channel->verifier != NULL)
    verifier_explain(channel->verifier, reply);
  grpc_slice_unref(token.value);
  grpc_slice_unref(detail);
  grpc_metadata_array_destroy(&leading);
  grpc_metadata_array_destroy(&trailing);
  grpc_call_unref(call);
  queue_destroy(queue);
}
