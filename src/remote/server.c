/* Takes unary calls through gRPC's C core, each on a thread of its own. */
#include <grpc/support/alloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/memory.h"
#include "remote/grpc.h"

enum { MAX_OPEN_CALLS = 512 };

typedef struct {
  char text[200];
} Who;

typedef struct {
  const Listener *listener;
  grpc_server *server;
  grpc_completion_queue *arrivals;
  atomic_size_t open_calls;
  pthread_mutex_t lock;
  char *accepted; /* the last certificate that passed, since reading one is slow */
  Who who;        /* its holder */
} Server;

typedef struct {
  Patience patience;
  Server *server;
  grpc_call *call;
  grpc_completion_queue *queue;
  grpc_call_details details;
  grpc_metadata_array metadata;
  void *ticket;
  bool has_closed;
  int was_cancelled;
} Visit;

/* It lasts as long as the context. NULL if there is none. */
static const char *find_property(const grpc_auth_context *context, const char *name) {
  grpc_auth_property_iterator found = grpc_auth_context_find_properties_by_name(context, name);
  const grpc_auth_property *property = grpc_auth_property_iterator_next(&found);
  return property != NULL ? property->value : NULL;
}

static bool accept_anew(Server *server, const char *certificate, const char *name) {
  Fingerprint key;
  size_t place;
  if (!openssl_certifier.fingerprint(certificate, &key, &(Error){0}) ||
      !pins_hold(server->listener->tls->accepted, &key, &place))
    return false;
  memory_free(server->accepted);
  server->accepted = memory_copy_text(certificate, strlen(certificate), &(Error){0});
  snprintf(server->who.text, sizeof server->who.text,
           "the coordinator '%.64s', whose key starts with %.16s", name != NULL ? name : "",
           key.text);
  return true;
}

static bool is_pinned(Server *server, grpc_call *call, Who *who) {
  grpc_auth_context *context = grpc_call_auth_context(call);
  const char *certificate = find_property(context, GRPC_X509_PEM_CERT_PROPERTY_NAME);
  pthread_mutex_lock(&server->lock);
  bool ok = certificate != NULL &&
            ((server->accepted != NULL && strcmp(server->accepted, certificate) == 0) ||
             accept_anew(server, certificate, find_property(context, GRPC_X509_CN_PROPERTY_NAME)));
  *who = server->who;
  pthread_mutex_unlock(&server->lock);
  grpc_auth_context_release(context);
  return ok;
}

static bool await_close(Visit *visit, gpr_timespec end) {
  visit->has_closed =
      visit->has_closed ||
      grpc_completion_queue_pluck(visit->queue, visit, end, NULL).type == GRPC_OP_COMPLETE;
  return visit->has_closed;
}

static bool caller_waits(Patience *patience) {
  return !await_close((Visit *)patience, time_after(0));
}

/* Nothing is read from a caller who is not admitted. */
static void work_out_reply(Visit *visit, Reply *reply) {
  const Listener *listener = visit->server->listener;
  Who who = {""};
  if (listener->tls != NULL && listener->admit == NULL &&
      !is_pinned(visit->server, visit->call, &who)) {
    *reply =
        (Reply){CODE_DENIED, .detail = "the caller is not a coordinator that has been pinned here"};
    return;
  }
  grpc_byte_buffer *received = NULL;
  batch_run(visit->call, visit->queue,
            &(grpc_op){.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&received}}, 1, NULL);
  Parcel body = received != NULL ? parcel_from_buffer(received) : (Parcel){0};
  if (body.bytes == NULL) {
    *reply = (Reply){CODE_EXHAUSTED, .detail = "the request is missing, or too large"};
    return;
  }
  char *method = grpc_slice_to_c_string(visit->details.method),
       *caller = grpc_call_get_peer(visit->call);
  listener->handle(listener->state,
                   &(Incoming){method, caller, body, &visit->patience,
                               who.text[0] != '\0' ? who.text : NULL, visit->ticket},
                   reply);
  gpr_free(method);
  gpr_free(caller);
}

static void send_reply(Visit *visit, Reply *reply) {
  grpc_slice detail = grpc_slice_from_copied_string(reply->detail);
  grpc_byte_buffer *body = reply->body.bytes != NULL ? buffer_from_parcel(reply->body) : NULL;
  grpc_op operations[] = {{.op = GRPC_OP_SEND_INITIAL_METADATA},
                          {.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
                           .data.send_status_from_server = {.status = (grpc_status_code)reply->code,
                                                            .status_details = &detail}},
                          {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = body}};
  batch_run(visit->call, visit->queue, operations, COUNT_OF(operations) - (body == NULL), NULL);
  grpc_byte_buffer_destroy(body);
  grpc_slice_unref(detail);
}

static void visit_destroy(Visit *visit) {
  Server *server = visit->server;
  if (visit->ticket != NULL) server->listener->leave(server->listener->state, visit->ticket);
  if (visit->call != NULL) grpc_call_unref(visit->call);
  grpc_call_details_destroy(&visit->details);
  grpc_metadata_array_destroy(&visit->metadata);
  queue_destroy(visit->queue);
  memory_free(visit);
  server->open_calls--;
}

static void *attend(void *state) {
  Visit *visit = state;
  grpc_op watch = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER,
                   .data.recv_close_on_server = {&visit->was_cancelled}};
  if (grpc_call_start_batch(visit->call, &watch, 1, visit, NULL) == GRPC_CALL_OK) {
    Reply reply = {0};
    work_out_reply(visit, &reply);
    send_reply(visit, &reply);
    await_close(visit, gpr_inf_future(GPR_CLOCK_MONOTONIC));
  }
  visit_destroy(visit);
  return NULL;
}

static void *ask_for_ticket(const Visit *visit, Reply *refusal) {
  const Listener *listener = visit->server->listener;
  char *method = grpc_slice_to_c_string(visit->details.method), *token = NULL;
  for (size_t i = 0; token == NULL && i < visit->metadata.count; i++)
    if (grpc_slice_str_cmp(visit->metadata.metadata[i].key, TOKEN_KEY) == 0)
      token = grpc_slice_to_c_string(visit->metadata.metadata[i].value);
  grpc_auth_context *context = grpc_call_auth_context(visit->call);
  void *ticket = listener->admit(
      listener->state,
      &(Arrival){method, find_property(context, GRPC_X509_PEM_CERT_PROPERTY_NAME), token}, refusal);
  grpc_auth_context_release(context);
  gpr_free(token);
  gpr_free(method);
  return ticket;
}

/* A call that is turned away gets no thread, and nothing waits for its caller. */
static void welcome(Visit *visit) {
  Reply refusal = {CODE_UNAVAILABLE, .detail = "too many calls are open"};
  pthread_t thread;
  if ((visit->server->listener->admit != NULL
           ? (visit->ticket = ask_for_ticket(visit, &refusal)) != NULL
           : visit->server->open_calls <= MAX_OPEN_CALLS) &&
      pthread_create(&thread, NULL, attend, visit) == 0) {
    pthread_detach(thread);
    return;
  }
  grpc_call_cancel_with_status(visit->call, (grpc_status_code)refusal.code, refusal.detail, NULL);
  visit_destroy(visit);
}

static Visit *expect_visit(Server *server, Error *error) {
  Visit *visit = memory_allocate(1, sizeof *visit, error);
  if (visit == NULL) return NULL;
  *visit = (Visit){
      {.lasts = caller_waits}, server, .queue = grpc_completion_queue_create_for_pluck(NULL)};
  grpc_call_details_init(&visit->details);
  server->open_calls++;
  if (grpc_server_request_call(server->server, &visit->call, &visit->details, &visit->metadata,
                               visit->queue, server->arrivals, visit) == GRPC_CALL_OK)
    return visit;
  visit_destroy(visit);
  error_set(error, HANSA_SYSTEM_ERROR, "gRPC cannot take a call");
  return NULL;
}

static bool take_visits(Server *server, int port, Error *error) {
  const Listener *listener = server->listener;
  for (Visit *expected = NULL; listener->tick(listener->state, port);) {
    if (expected == NULL && (expected = expect_visit(server, error)) == NULL) return false;
    grpc_event event = grpc_completion_queue_next(server->arrivals, time_after(0.1), NULL);
    if (event.type != GRPC_OP_COMPLETE) continue;
    (event.success ? welcome : visit_destroy)(expected);
    expected = NULL;
  }
  return true;
}

static void stop(Server *server) {
  grpc_server_shutdown_and_notify(server->server, server->arrivals, server);
  grpc_server_cancel_all_calls(server->server);
  for (bool has_stopped = false; !has_stopped || server->open_calls > 0;) {
    grpc_event event = grpc_completion_queue_next(server->arrivals, time_after(0.01), NULL);
    if (event.type == GRPC_OP_COMPLETE && event.tag == server)
      has_stopped = true;
    else if (event.type == GRPC_OP_COMPLETE)
      visit_destroy(event.tag);
  }
  grpc_server_destroy(server->server);
  queue_destroy(server->arrivals);
}

static int open_port(grpc_server *server, const Listener *listener) {
  const Tls *tls = listener->tls;
  grpc_server_credentials *credentials =
      tls == NULL
          ? grpc_insecure_server_credentials_create()
          : grpc_ssl_server_credentials_create_ex(
                tls->authority, &(grpc_ssl_pem_key_cert_pair){tls->key, tls->certificate}, 1,
                listener->admit != NULL
                    ? GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_BUT_DONT_VERIFY
                    : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY,
                NULL);
  int port = grpc_server_add_http2_port(server, listener->address, credentials);
  grpc_server_credentials_release(credentials);
  return port;
}

bool server_run(const Listener *listener, Error *error) {
  Arguments arguments;
  arguments_start(&arguments, listener->max_message_bytes);
  /* Otherwise a second server shares the port, and gets half of the calls. */
  arguments_add(&arguments, GRPC_ARG_ALLOW_REUSEPORT, 0);
  Server server = {listener, grpc_server_create(&arguments.all, NULL),
                   grpc_completion_queue_create_for_next(NULL), .lock = PTHREAD_MUTEX_INITIALIZER};
  grpc_server_register_completion_queue(server.server, server.arrivals, NULL);
  int port = open_port(server.server, listener);
  grpc_server_start(server.server);
  bool ok = port > 0 && take_visits(&server, port, error);
  stop(&server);
  memory_free(server.accepted);
  if (port > 0) return ok;
  error_set(error, HANSA_SYSTEM_ERROR, "cannot listen on %s", listener->address);
  return fail_hint(error, "another program may have that port, or the address may not be this "
                          "machine's; port 0 picks a free one");
}
