#include "hub/client.h"

#include <math.h>
#include <stdio.h>

#include "base/activity.h"
#include "base/clock.h"
#include "base/process.h"
#include "base/secret.h"
#include "service/modules.h"

/* After the hub has been away, its sites get this long to come back, even if none is needed. */
enum { RETURN_SECONDS = 15 };
#define STATUS_LASTS_SECONDS 0.05
#define PAUSE_SECONDS 0.1

struct HubClient {
  Transport transport;
  HubChannel hub;
  char folder[300], caller[33];
  UserName analyst;
  bool needs_all;
  _Atomic double away_at; /* when the hub was last found to be down */
  pthread_mutex_t lock;   /* of the rest, and of its channels */
  Wire__Members *status;
  double status_at;
  char refusal[1200]; /* the first by any site, which ends the wait for other owners */
};

typedef struct {
  HubClient *client;
  char site[LONGEST_COMMON_NAME + 1];
  uint64_t last;
  LIST(uint64_t) open; /* the numbers of its calls, in order */
} SiteChannel;

/* ---- Who is connected ---- */

Wire__Members *hub_client_status(HubClient *client, double seconds, Error *error) {
  Wire__AskStatus request = WIRE__ASK_STATUS__INIT;
  request.version = &hub_version;
  Reply reply;
  client->hub.transport->is_ready(client->hub.channel, seconds);
  Wire__Members *status = hub_call(client->hub, HUB_STATUS, &request, RETURN_SECONDS, NULL, &reply);
  if (status != NULL) return status;
  error_from_reply(&reply, "the hub", error);
  if (error->status != HANSA_UNAVAILABLE) return NULL;
  client->away_at = clock_seconds();
  error_set(error, HANSA_UNAVAILABLE, "the hub of '%s' is not running", client->folder);
  error_set_hint(error, "start it with `hansa hub %s`", client->folder);
  return NULL;
}

/* One that the hub has removed is not away, so a call finds that out at once. */
static bool is_away(const SiteChannel *channel) {
  HubClient *client = channel->client;
  pthread_mutex_lock(&client->lock);
  if (clock_seconds() - client->status_at > STATUS_LASTS_SECONDS) {
    wire_free(client->status);
    client->status = hub_client_status(client, 0, &(Error){0});
    client->status_at = clock_seconds();
  }
  bool is_found = client->status == NULL;
  for (size_t i = 0; client->status != NULL && i < client->status->n_sites; i++)
    is_found |= !client->status->sites[i]->is_connected &&
                strcmp(client->status->sites[i]->name, channel->site) == 0;
  pthread_mutex_unlock(&client->lock);
  return is_found;
}

static bool is_returning(const HubClient *client) {
  return clock_seconds() - client->away_at < RETURN_SECONDS;
}

/* The hub knows at once, so there is nothing to wait for. A site that is on its way back counts,
 * since a call will wait for it. */
static bool is_ready(void *state, double seconds) {
  (void)seconds;
  const SiteChannel *channel = state;
  return !is_away(channel) || is_returning(channel->client);
}

/* ---- Calls ---- */

/* One call, over all the times that it is sent. */
typedef struct {
  SiteChannel *channel;
  Wire__HubCall message;
  Patience *patience;
  double end, lost_at; /* the second is 0 while the site can be reached */
  Digest awaited;
  Reply refusal; /* that said what awaits approval */
} Sending;

static bool take_number(Sending *sending) {
  SiteChannel *channel = sending->channel;
  pthread_mutex_lock(&channel->client->lock);
  bool ok = list_push(&channel->open, ++channel->last, &(Error){0});
  if (ok)
    sending->message.number = channel->last, sending->message.settled = channel->open.items[0] - 1;
  pthread_mutex_unlock(&channel->client->lock);
  return ok;
}

static void return_number(Sending *sending) {
  SiteChannel *channel = sending->channel;
  size_t kept = 0;
  pthread_mutex_lock(&channel->client->lock);
  for (size_t i = 0; i < channel->open.count; i++)
    if (channel->open.items[i] != sending->message.number)
      channel->open.items[kept++] = channel->open.items[i];
  channel->open.count = kept;
  pthread_mutex_unlock(&channel->client->lock);
}

static bool lasts(const Sending *sending) {
  return clock_seconds() < sending->end && sending->patience->lasts(sending->patience);
}

/* The hub says CODE_STALE of a site that is not connected. */
static bool waits_out(Sending *sending, Reply *reply) {
  HubClient *client = sending->channel->client;
  bool is_down = reply->code == CODE_UNAVAILABLE || reply->code == CODE_CANCELLED;
  if (!is_down && reply->code != CODE_STALE) return false;
  if (!sending->patience->lasts(sending->patience)) return false;
  if (is_down) client->away_at = clock_seconds();
  /* gRPC connects only while some thread waits on it. */
  if (is_down) client->hub.transport->is_ready(client->hub.channel, PAUSE_SECONDS);
  if (sending->lost_at == 0) sending->lost_at = clock_seconds();
  sending->patience->awaited = is_down ? "be reached, as the hub is down" : "connect to the hub";
  if ((client->needs_all || is_returning(client)) &&
      clock_seconds() - sending->lost_at < OUTAGE_SECONDS &&
      activity_sleep(PAUSE_SECONDS, &(Error){0}) && lasts(sending))
    return true;
  Error error;
  error_set(&error, HANSA_UNAVAILABLE, "%s", is_down ? "the hub is not running" : reply->detail);
  if (is_down)
    error_set_hint(&error, "start it with `hansa hub %s`", client->folder);
  else
    error_set_hint(&error,
                   "ask its owner to run `hansa site status`, or name the others with --sites");
  reply_from_error(&error, reply);
  return false;
}

static Wire__HubAnswer *deliver(Sending *sending, Reply *reply) {
  Wire__HubAnswer *answer = NULL;
  if (!take_number(sending))
    return *reply = (Reply){CODE_EXHAUSTED, .detail = "there is no memory for a call"}, NULL;
  sending->lost_at = 0;
  do {
    double began = clock_seconds();
    sending->message.seconds = fmax(sending->end - began, PAUSE_SECONDS);
    answer = hub_call(sending->channel->client->hub, HUB_RELAY, &sending->message,
                      sending->message.seconds, sending->patience, reply);
    /* It was with the site for a while, so this is a new outage. */
    if (clock_seconds() - began > 1) sending->lost_at = 0;
  } while (answer == NULL && waits_out(sending, reply));
  return_number(sending);
  return answer;
}

static void take_answer(Wire__HubAnswer *answer, Reply *reply) {
  *reply = (Reply){.code = answer->code};
  snprintf(reply->detail, sizeof reply->detail, "%s", answer->detail);
  String body = bytes_of(answer->body);
  if (reply->code == CODE_OK &&
      (reply->body = (Parcel){memory_copy_text(body.bytes, body.length, &(Error){0}), body.length})
              .bytes == NULL)
    *reply = (Reply){CODE_EXHAUSTED, .detail = "there is no memory for its answer"};
}

static void begin_to_await(Sending *sending, const char *job, const Reply *refusal) {
  if (strcmp(sending->awaited.text, job) == 0) return;
  snprintf(sending->awaited.text, sizeof sending->awaited.text, "%s", job);
  sending->message.awaited = sending->awaited.text;
  sending->refusal = *refusal;
  Error why;
  error_from_reply(refusal, "it waits because", &why);
  activity_warn("waiting for the owner of site '%s' to approve request %.*s; %s",
                sending->channel->site, REQUEST_ID_LENGTH, job, why.message);
}

/* Gives whether the wait for approval goes on. */
static bool note_refusal(const Sending *sending, Reply *reply) {
  HubClient *client = sending->channel->client;
  pthread_mutex_lock(&client->lock);
  if (reply->code == CODE_DENIED && client->refusal[0] == '\0')
    snprintf(client->refusal, sizeof client->refusal, "site '%s' refused: %.1000s",
             sending->channel->site, reply->detail);
  bool is_hopeless = reply->code == CODE_UNAPPROVED && client->refusal[0] != '\0';
  if (is_hopeless)
    snprintf(reply->detail, sizeof reply->detail, "its owner had yet to decide when %s",
             client->refusal);
  pthread_mutex_unlock(&client->lock);
  return reply->code == CODE_UNAPPROVED && !is_hopeless;
}

static void call(void *state, const char *method, Parcel body, double seconds, Patience *patience,
                 Reply *reply) {
  SiteChannel *channel = state;
  Sending sending = {channel, WIRE__HUB_CALL__INIT, patience, .end = clock_seconds() + seconds};
  Wire__HubCall *message = &sending.message;
  message->version = &hub_version;
  message->site = channel->site;
  message->caller = channel->client->caller;
  message->analyst = channel->client->analyst.text;
  message->method = (char *)method;
  message->body = (ProtobufCBinaryData){body.length, (uint8_t *)body.bytes};
  for (bool waits = true; waits;) {
    Wire__HubAnswer *answer = deliver(&sending, reply);
    if (answer != NULL) take_answer(answer, reply);
    if (answer != NULL && reply->code == CODE_UNAPPROVED)
      begin_to_await(&sending, answer->awaited, reply);
    waits = answer != NULL && note_refusal(&sending, reply) &&
            activity_sleep(PAUSE_SECONDS, &(Error){0}) && lasts(&sending);
    patience->awaited = "approve the job";
    wire_free(answer);
  }
  memory_free(body.bytes);
  if (message->awaited[0] == '\0' || clock_seconds() < sending.end - PAUSE_SECONDS ||
      (reply->code != CODE_UNAPPROVED && reply->code != CODE_DEADLINE))
    return;
  *reply = (Reply){.code = CODE_DENIED};
  snprintf(reply->detail, sizeof reply->detail,
           "its owner has not approved the job within --deadline, and the request stays: %.1900s",
           sending.refusal.detail);
}

/* ---- Channels ---- */

static void *connect_site(const Transport *transport, const char *site, const Tls *tls,
                          Error *error) {
  (void)tls;
  SiteChannel *channel = memory_allocate(1, sizeof *channel, error);
  if (channel == NULL) return NULL;
  channel->client = (HubClient *)transport;
  snprintf(channel->site, sizeof channel->site, "%s", site);
  return channel;
}

static void disconnect(void *channel) {
  memory_free(((SiteChannel *)channel)->open.items);
  memory_free(channel);
}

HubClient *hub_client_create(const Registry *registry, bool needs_all, Error *error) {
  const RemoteModule *module = module_remote(error);
  HubClient *client = module != NULL ? memory_allocate(1, sizeof *client, error) : NULL;
  if (client == NULL) return NULL;
  *client = (HubClient){{connect_site, is_ready, call, disconnect, true, true},
                        {&module->transport, NULL},
                        .needs_all = needs_all,
                        .away_at = -INFINITY,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .status_at = -INFINITY};
  secret_write_hex(client->caller, sizeof client->caller - 1);
  snprintf(client->folder, sizeof client->folder, "%s", registry->folder);
  client->analyst = process_user_name();
  client->hub.channel = module->transport.connect(
      &module->transport, json_member_text(registry->root, "local_address"), &registry->tls, error);
  return client->hub.channel != NULL ? client : (hub_client_destroy(client), NULL);
}

void hub_client_destroy(HubClient *client) {
  if (client == NULL) return;
  if (client->hub.channel != NULL) client->hub.transport->disconnect(client->hub.channel);
  wire_free(client->status);
  memory_free(client);
}

const Transport *hub_client_transport(const HubClient *client) { return &client->transport; }
