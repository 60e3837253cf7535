/* The methods of a hub, and what all three of its parties need to call them. A hub is a relay:
 * sites dial out to it and ask for calls, and coordinators on its machine hand it calls for them.
 */
#ifndef HANSA_HUB_PROTOCOL_H
#define HANSA_HUB_PROTOCOL_H

#include "hub.pb-c.h"
#include "service/methods.h"

typedef enum { HUB_ENROL, HUB_POLL, HUB_ANSWER, HUB_RELAY, HUB_STATUS, HUB_METHOD_COUNT } HubMethod;

extern const MethodInfo hub_methods[HUB_METHOD_COUNT];

enum { HUB_PROTOCOL_VERSION = 1 };
/* A hub holds a poll this long at most, since proxies close a connection that is idle. */
enum { POLL_SECONDS = 25 };
/* A caller sends a call again for this long, and so a site must keep its answer for longer. */
enum { OUTAGE_SECONDS = 60 };
/* A request's id is that many digits of its job's digest. */
enum { REQUEST_ID_LENGTH = 12 };
/* Of an invitation's token, in hexadecimal digits. */
enum { TOKEN_LENGTH = 64 };

/* This release's. It must not be changed. */
extern Wire__Version hub_version;

/* Refuses a request of any method, as bytes, if it is for another version. */
bool hub_check_version(Parcel request, Error *error);

typedef struct {
  const Transport *transport;
  void *channel;
} HubChannel;

/* Gives the response, for wire_free, or else NULL and the reply's code and detail. */
void *hub_call(HubChannel hub, HubMethod method, const void *request, double seconds,
               Patience *patience, Reply *reply);

#endif
