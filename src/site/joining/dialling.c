#include "site/joining/dialling.h"

#include <math.h>

#include "base/clock.h"
#include "service/link.h"
#include "service/modules.h"
#include "site/log.h"
#include "site/records/audit_log.h"

/* With two polls open, one is there for a call while the other is on its way back, and the hub
 * learns at once if the site has gone. */
enum { POLLER_COUNT = 2 };
/* A large call may take long to arrive. Pings find a dead connection well before this. */
enum { TRANSFER_SECONDS = 6 * 3600, ENROLMENT_SECONDS = 60 };
#define PAUSE_SECONDS 0.1

/* A channel, which lasts until the certificate that it shows is replaced and its calls have ended.
 */
typedef struct {
  HubChannel hub;
  size_t users;
} Connection;

typedef struct {
  Patience patience; /* ends when the site stops */
  const Dialling *asked;
  const Transport *transport;
  Deliveries *deliveries;
  uint64_t process;
  atomic_bool is_stopping;
  pthread_mutex_t lock; /* of the rest, and of the membership */
  pthread_cond_t changed;
  Connection *connection;
  uint64_t epoch;
  bool is_connected, is_done;
  char problem[sizeof(Error){0}.message];
  Error failure;
} Dialler;

static bool goes_on(Patience *patience) { return !((Dialler *)patience)->is_stopping; }

/* ---- Connections ---- */

/* Needs the lock. Accepts NULL. */
static void let_go(Connection *connection) {
  if (connection == NULL || --connection->users > 0) return;
  connection->hub.transport->disconnect(connection->hub.channel);
  memory_free(connection);
}

/* Needs the lock. */
static bool connect_anew(Dialler *dialler, Error *error) {
  const Membership *membership = dialler->asked->membership;
  const Transport *transport = dialler->transport;
  Connection *fresh = memory_allocate(1, sizeof *fresh, error);
  void *channel = fresh != NULL
                      ? transport->connect(transport, membership->address, &membership->tls, error)
                      : NULL;
  if (channel == NULL) return memory_free(fresh), false;
  *fresh = (Connection){{transport, channel}, 1};
  let_go(dialler->connection);
  dialler->connection = fresh;
  return true;
}

/* gRPC backs off between its attempts to connect, and a call fails at once meanwhile. */
static void *call(Dialler *dialler, HubMethod method, const void *request, double seconds,
                  Reply *reply) {
  pthread_mutex_lock(&dialler->lock);
  Connection *connection = dialler->connection;
  connection->users++;
  pthread_mutex_unlock(&dialler->lock);
  void *response = hub_call(connection->hub, method, request, seconds, &dialler->patience, reply);
  if (method != HUB_ANSWER && reply->code == CODE_UNAVAILABLE)
    dialler->transport->is_ready(connection->hub.channel, 5 * PAUSE_SECONDS);
  pthread_mutex_lock(&dialler->lock);
  let_go(connection);
  pthread_mutex_unlock(&dialler->lock);
  return response;
}

/* ---- Telling the owner, which needs the lock ---- */

static void note_connected(Dialler *dialler) {
  const Membership *membership = dialler->asked->membership;
  if (dialler->is_connected) return;
  dialler->is_connected = true;
  dialler->problem[0] = '\0';
  membership_note_connection(membership, NULL, &(Error){0});
  /* An address has been checked, and holds nothing that JSON would need to escape. */
  char text[300], json[300];
  snprintf(text, sizeof text, "Connected to the hub at %s.", membership->address);
  snprintf(json, sizeof json, "{\"connected\":true,\"hub\":\"%s\"}", membership->address);
  job_emit(dialler->asked->serve,
           &(HansaEvent){.kind = HANSA_EVENT_RESULT, .text = text, .json = json});
}

static bool is_of_certificate(const Reply *reply) {
  return strncmp(reply->detail, REFUSED_CERTIFICATE, strlen(REFUSED_CERTIFICATE)) == 0;
}

static void explain(const Membership *membership, const Reply *reply, Error *error) {
  Label who;
  snprintf(who.text, sizeof who.text, "the hub at %s", membership->address);
  error_from_reply(reply, who.text, error);
  if (is_of_certificate(reply)) {
    error_set_hint(error, "it may be another hub than the one that invited this site, or a proxy "
                          "that inspects TLS, which must let this address through as it is");
  } else if (error->status == HANSA_UNAVAILABLE) {
    const char *cause = strstr(error->message, "last error: ");
    Error whole = *error;
    error_set(error, HANSA_UNAVAILABLE, "cannot reach %s%s (%s)", who.text,
              membership->tls.proxy != NULL ? " through the proxy of HTTPS_PROXY" : "",
              whole.message + (cause != NULL ? cause - error->message + strlen("last error: ")
                                             : strlen(who.text) + 2));
  }
}

static void stop_with(Dialler *dialler, const Error *error) {
  if (!dialler->is_stopping) dialler->failure = *error;
  dialler->is_stopping = true;
  pthread_cond_signal(&dialler->changed);
}

static void note_failure(Dialler *dialler, const Reply *reply) {
  const Membership *membership = dialler->asked->membership;
  if (dialler->is_stopping) return;
  Error error;
  explain(membership, reply, &error);
  bool is_final =
      reply->code == CODE_DENIED || reply->code == CODE_UNIMPLEMENTED ||
      (membership->tls.token != NULL && (is_of_certificate(reply) || reply->code == CODE_INVALID));
  if (dialler->is_connected || strcmp(dialler->problem, error.message) != 0) {
    membership_note_connection(membership, error.message, &(Error){0});
    if (!is_final)
      site_log(dialler->asked->serve, "%s; trying again%s%s", error.message,
               error.hint[0] != '\0' ? "\n  hint: " : "", error.hint);
  }
  memcpy(dialler->problem, error.message, sizeof dialler->problem);
  dialler->is_connected = false;
  if (is_final) stop_with(dialler, &error);
}

/* ---- Enrolling ---- */

static bool log_joining(const Membership *membership, Error *error) {
  json_object *entry = audit_log_begin("join", error);
  return audit_log_add(membership->state, entry,
                       json_attach_text(entry, "hub", membership->address, error) &&
                           json_attach_text(entry, "hub_key", membership->hub.items->text, error) &&
                           json_attach_text(entry, "key", membership->key.text, error),
                       error);
}

static void enrol(void *state) {
  Dialler *dialler = state;
  Membership *membership = dialler->asked->membership;
  Error error = {0};
  Wire__Enrolment request = WIRE__ENROLMENT__INIT;
  request.version = &hub_version;
  request.request =
      membership->certifier->make_request(membership->tls.key, membership->name, &error);
  Wire__Enrolled *response = NULL;
  for (Reply reply;
       request.request != NULL && !dialler->is_stopping &&
       (response = call(dialler, HUB_ENROL, &request, ENROLMENT_SECONDS, &reply)) == NULL;
       activity_sleep(PAUSE_SECONDS, &(Error){0})) {
    pthread_mutex_lock(&dialler->lock);
    note_failure(dialler, &reply);
    pthread_mutex_unlock(&dialler->lock);
  }
  pthread_mutex_lock(&dialler->lock);
  if (response == NULL || !log_joining(membership, &error) ||
      !membership_take_certificate(membership, response->certificate, &error) ||
      !connect_anew(dialler, &error))
    stop_with(dialler, &error);
  dialler->is_done = true;
  pthread_cond_signal(&dialler->changed);
  pthread_mutex_unlock(&dialler->lock);
  wire_free(response);
  memory_free(request.request);
}

/* ---- Polling ---- */

/* Needs the lock. Both polls may bring the same certificate. */
static bool take_news(Dialler *dialler, const Wire__Polled *news, Error *error) {
  Membership *membership = dialler->asked->membership;
  if (news->certificate[0] != '\0' && strcmp(news->certificate, membership->tls.certificate) != 0) {
    if (!membership_take_certificate(membership, news->certificate, error) ||
        !connect_anew(dialler, error))
      return false;
    site_log(dialler->asked->serve, "the hub has renewed this site's certificate");
  }
  return news->roster == NULL ||
         peers_take(dialler->asked->peers, news->roster, membership->tls.certificate, error);
}

static void poll_once(Dialler *dialler) {
  Wire__Poll request = WIRE__POLL__INIT;
  request.version = &hub_version;
  request.process = dialler->process;
  pthread_mutex_lock(&dialler->lock);
  request.epoch = dialler->epoch;
  /* With no tag, the hub answers at once, which shows that it is there. */
  Digest tag = dialler->is_connected ? peers_tag(dialler->asked->peers) : (Digest){0};
  const char *shown = dialler->asked->membership->tls.certificate;
  pthread_mutex_unlock(&dialler->lock);
  request.roster = tag.text;
  Reply reply;
  Error error = {0};
  Wire__Polled *news = call(dialler, HUB_POLL, &request, TRANSFER_SECONDS, &reply);
  pthread_mutex_lock(&dialler->lock);
  if (news != NULL && take_news(dialler, news, &error)) {
    /* The other poll may have failed since this one was answered. */
    if (request.epoch == dialler->epoch && !dialler->is_stopping) note_connected(dialler);
  } else if (news != NULL) {
    stop_with(dialler, &error);
  } else if (request.epoch == dialler->epoch) {
    dialler->epoch++;
    if (shown == dialler->asked->membership->tls.certificate) note_failure(dialler, &reply);
  }
  pthread_mutex_unlock(&dialler->lock);
  for (size_t i = 0; news != NULL && !dialler->is_stopping && i < news->n_calls; i++)
    deliveries_take(dialler->deliveries, news->calls[i]);
  if (news == NULL && !dialler->is_stopping) activity_sleep(PAUSE_SECONDS, &(Error){0});
  wire_free(news);
}

static void keep_polling(void *dialler) {
  while (goes_on(dialler)) poll_once(dialler);
}

/* ---- Serving ---- */

static Digest handle(void *state, Incoming *incoming, Reply *reply) {
  const Dialling *asked = ((Dialler *)state)->asked;
  return asked->handle(asked->state, incoming, reply);
}

static int send_answer(void *dialler, const Wire__HubAnswer *answer) {
  Reply reply;
  wire_free(call(dialler, HUB_ANSWER, answer, TRANSFER_SECONDS, &reply));
  return reply.code;
}

/* Runs that many threads until the site stops, or they say that they are done. */
static void supervise(Dialler *dialler, void (*work)(void *), size_t count) {
  SideThread threads[POLLER_COUNT] = {0};
  bool ok = true;
  dialler->is_done = false;
  for (size_t i = 0; ok && i < count; i++) ok = side_thread_start(&threads[i], work, dialler);
  pthread_mutex_lock(&dialler->lock);
  if (!ok) stop_with(dialler, &(Error){HANSA_SYSTEM_ERROR, .message = "cannot start a thread"});
  while (!dialler->is_stopping && !dialler->is_done) {
    struct timespec soon = clock_deadline(PAUSE_SECONDS);
    pthread_cond_timedwait(&dialler->changed, &dialler->lock, &soon);
    pthread_mutex_unlock(&dialler->lock);
    if (!dialler->asked->tick(dialler->asked->state)) dialler->is_stopping = true;
    deliveries_sweep(dialler->deliveries);
    pthread_mutex_lock(&dialler->lock);
  }
  pthread_mutex_unlock(&dialler->lock);
  for (size_t i = 0; i < count; i++) side_thread_finish(&threads[i]);
}

bool dialling_run(const Dialling *dialling, Error *error) {
  const RemoteModule *module = module_remote(error);
  const Membership *membership = dialling->membership;
  if (module == NULL) return false;
  Dialler dialler = {{.lasts = goes_on},
                     dialling,
                     &module->transport,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER};
  randombytes_buf(&dialler.process, sizeof dialler.process);
  dialler.process |= 1;
  dialler.deliveries =
      deliveries_create((Courier){handle, send_answer, &dialler, membership->state,
                                  membership->address, dialling->max_message_bytes},
                        error);
  if (dialler.deliveries != NULL && connect_anew(&dialler, error)) {
    if (membership->tls.token != NULL) supervise(&dialler, enrol, 1);
    supervise(&dialler, keep_polling, POLLER_COUNT);
    *error = dialler.failure;
  }
  deliveries_destroy(dialler.deliveries);
  let_go(dialler.connection);
  return error->status == HANSA_OK;
}
