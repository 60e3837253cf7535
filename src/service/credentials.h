/* The folder that --tls names: a key, its certificate, the authority's, and what it has pinned. */
#ifndef HANSA_SERVICE_CREDENTIALS_H
#define HANSA_SERVICE_CREDENTIALS_H

#include <pthread.h>

#include "privacy/masking.h"
#include "service/transport.h"

#define TLS_KEY "key.pem"
#define TLS_REQUEST "request.pem"
#define TLS_CERTIFICATE "cert.pem"
#define TLS_AUTHORITY "ca.pem"
#define TLS_COORDINATORS "coordinators.txt"
#define TLS_SITES "sites.txt"

enum { LONGEST_COMMON_NAME = 64 };

/* It must not move. Start from {0}. */
typedef struct {
  Roster roster; /* the pinned sites, and this one */
  const Certifier *certifier;
  Tls tls;
  Pins coordinators, sites;
  Arena arena;
  pthread_mutex_t lock;
  struct KnownKey *known; /* of each of the sites, once a note has shown it */
} Credentials;

/* One that serves accepts its coordinators, and one that calls accepts its sites. It must be
 * destroyed even if this fails. */
bool credentials_read(Credentials *credentials, const char *folder, bool serves, Error *error);
/* Makes the roster that of its sites, once the certifier, the key and the certificate are set. */
bool credentials_start_roster(Credentials *credentials, Error *error);
void credentials_destroy(Credentials *credentials);

/* A small file of the folder, in the arena. */
const char *credentials_read_file(const char *folder, const char *name, Arena *arena, Error *error);
/* The folder's key, in the arena. It is made if there is none, and only its owner can read it. */
const char *credentials_own_key(const Certifier *certifier, const char *folder, Arena *arena,
                                Error *error);
/* Adds a list's fingerprints. A list that is not there is empty. */
bool pins_read(const char *folder, const char *name, Pins *pins, Error *error);
/* Adds one unless it is there. It may be typed in either case, and with colons. */
bool pins_add(Pins *pins, const char *text, size_t length, Error *error);

/* Checks HOST:PORT, and refuses one that is not loopback unless `may_travel`. */
bool address_check(const char *address, bool may_travel, Error *error);

#endif
