/* How a site that has joined a hub serves: it enrols if need be, and then asks the hub for calls.
 * It listens on nothing, and tries again for as long as the hub cannot be reached. */
#ifndef HANSA_SITE_JOINING_DIALLING_H
#define HANSA_SITE_JOINING_DIALLING_H

#include "site/joining/deliveries.h"
#include "site/joining/peers.h"

typedef struct {
  Job *serve;
  Membership *membership;
  Peers *peers;
  size_t max_message_bytes;
  Digest (*handle)(void *state, Incoming *incoming, Reply *reply);
  /* Called several times a second. The site stops on false. */
  bool (*tick)(void *state);
  void *state;
} Dialling;

/* Fails only if the hub refuses the site for good, or the site cannot write its state. */
bool dialling_run(const Dialling *dialling, Error *error);

#endif
