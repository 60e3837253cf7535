/* The calls that a hub has delivered to a site. Each runs once, on a thread of its own, and its
 * answer is kept until the caller has it. So a call that is delivered again, after the hub or the
 * connection has failed, is only answered again, and spends no more privacy. */
#ifndef HANSA_SITE_JOINING_DELIVERIES_H
#define HANSA_SITE_JOINING_DELIVERIES_H

#include "hub/protocol.h"

typedef struct {
  /* As site_handle. */
  Digest (*handle)(void *state, Incoming *incoming, Reply *reply);
  /* Gives the code of its call to the hub. */
  int (*send)(void *state, const Wire__HubAnswer *answer);
  void *state;
  const char *site_state, *hub_address;
  size_t max_message_bytes;
} Courier;

/* Thread-safe. */
typedef struct Deliveries Deliveries;

Deliveries *deliveries_create(Courier courier, Error *error);
/* Ends the calls, and waits for their threads. Accepts NULL. */
void deliveries_destroy(Deliveries *all);

void deliveries_take(Deliveries *all, const Wire__HubCall *call);
/* Frees the answers that no caller can still ask for. */
void deliveries_sweep(Deliveries *all);

#endif
