/* The roster of a site that has joined a hub. The hub says who is in it, but the site takes that
 * for a secure sum only once its owner has confirmed the roster's code. */
#ifndef HANSA_SITE_JOINING_PEERS_H
#define HANSA_SITE_JOINING_PEERS_H

#include "hub/protocol.h"
#include "hub/roster_code.h"
#include "jobs/job.h"
#include "site/joining/membership.h"

/* Thread-safe. Set the first three members. */
typedef struct {
  Job *serve;
  const Membership *membership;
  pthread_mutex_t lock;
  const char *certificate; /* any of the site's own will do to sign a note */
  Digest tag;              /* that the hub gave */
  json_object *sites;      /* NULL until the hub has given a roster that makes sense */
  RosterCode code;
  /* One for each roster that has been used, since a sum may still be using an earlier one. */
  LIST(struct Confirmed *) used;
} Peers;

void peers_destroy(Peers *peers);

Digest peers_tag(Peers *peers);
/* Saves what the hub has said, and tells the owner of a change. */
bool peers_take(Peers *peers, const Wire__Members *members, const char *certificate, Error *error);
/* Gives a roster with those demands, which lasts as long as the peers, or refuses the sum. */
Roster *peers_find(Peers *peers, const Roster *demands, Error *error);

/* Adds "roster", "roster_code", "invited" and "confirmed", if the site has been given a roster. */
bool peers_attach_status(const char *state, json_object *status, Error *error);
/* Takes such a status. Refuses any code but the roster's. */
bool peers_check_code(const json_object *status, const char *typed, Error *error);
bool peers_confirm(const char *state, const char *code, Error *error);

#endif
