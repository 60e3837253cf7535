/* What a site keeps of the hub that it has joined, in the folder "hub" of its state: its key, its
 * certificate, and where the hub is. */
#ifndef HANSA_SITE_JOINING_MEMBERSHIP_H
#define HANSA_SITE_JOINING_MEMBERSHIP_H

#include "base/file.h"
#include "formats/json.h"
#include "service/credentials.h"

/* It must not move. Start from {0}, and end with membership_close even after a failure. */
typedef struct {
  const char *state, *name, *address;
  const Certifier *certifier;
  Tls tls;           /* with a token in place of a certificate, until the site has enrolled */
  Digest invitation; /* of that token */
  Fingerprint key;   /* its own */
  Pins hub;
  Arena arena;
  int lock; /* a file, if it is above 0 */
} Membership;

/* A file of that folder. */
Path membership_path(const char *state, const char *name);
bool membership_exists(const char *state);

/* `invitation` is a path, or NULL. One that the site has already used changes nothing. */
bool membership_open(Membership *membership, const char *state, const char *invitation,
                     Error *error);
void membership_close(Membership *membership);

/* Checks and saves a certificate from the hub. */
bool membership_take_certificate(Membership *membership, const char *certificate, Error *error);
/* For `hansa site status`. The problem is NULL if the site is connected. */
bool membership_note_connection(const Membership *membership, const char *problem, Error *error);
/* Adds "connected", and for a site of a hub "hub", "certificate_expires" and any "problem". */
bool membership_attach_status(const char *state, json_object *status, Error *error);

#endif
