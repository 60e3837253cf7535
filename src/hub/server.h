/* A running hub: whom it admits, and what it does for each. */
#ifndef HANSA_HUB_SERVER_H
#define HANSA_HUB_SERVER_H

#include "hub/registry.h"

/* Thread-safe. */
typedef struct Hub Hub;
/* Who has made a call that was admitted. */
typedef struct Ticket Ticket;

/* Told who comes and goes, in a sentence, on any thread. */
typedef void HubVoice(void *state, const char *sentence);

/* The folder is borrowed, and has a registry. */
Hub *hub_create(const char *folder, HubVoice *voice, void *state, Error *error);
/* Accepts NULL. */
void hub_destroy(Hub *hub);

/* Follows the registry's changes. Call it several times a second. */
void hub_tick(Hub *hub);
/* These three are what a Listener has. */
Ticket *hub_admit(Hub *hub, const Arrival *arrival, Reply *refusal);
void hub_handle(Hub *hub, Incoming *incoming, Reply *reply);
void hub_leave(Hub *hub, Ticket *ticket);

#endif
