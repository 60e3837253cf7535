/* What the modules offer. They move bytes, and know nothing of executors. */
#ifndef HANSA_SERVICE_TRANSPORT_H
#define HANSA_SERVICE_TRANSPORT_H

#include <stddef.h>
#include <string.h>
#include <time.h>

#include "base/error.h"
#include "types/dtype.h"

/* gRPC's numbers. */
typedef enum {
  CODE_OK = 0,
  CODE_CANCELLED = 1,
  CODE_INVALID = 3,
  CODE_DEADLINE = 4,
  CODE_NOT_FOUND = 5,
  CODE_DENIED = 7,
  CODE_EXHAUSTED = 8,
  CODE_STALE = 9,
  CODE_UNAPPROVED = 10, /* a site's owner may yet approve. Only a hub's callers are sent it */
  CODE_UNIMPLEMENTED = 12,
  CODE_INTERNAL = 13,
  CODE_UNAVAILABLE = 14
} Code;

/* For memory_free, which whoever is given it calls. */
typedef struct {
  char *bytes;
  size_t length;
} Parcel;

typedef struct {
  int code;
  Parcel body;
  char detail[2048];
} Reply;

/* Asked several times a second during a wait, which ends if it says no. */
typedef struct Patience {
  bool (*lasts)(struct Patience *patience);
  const char *awaited; /* a transport may say what the other end has yet to do: "reconnect" */
} Patience;

typedef struct {
  const char *method;
  const char *caller; /* the same for all the calls of one connection */
  Parcel body;
  Patience *patience; /* lasts while the caller still waits */
  const char *who;    /* the caller, in words for a site's owner; or NULL if nothing is known */
  void *ticket;       /* from the listener's `admit` */
} Incoming;

/* May run on several threads at once. */
typedef void Handler(void *state, Incoming *incoming, Reply *reply);

/* The SHA-256 of a public key, in hexadecimal. */
typedef struct {
  char text[65];
} Fingerprint;

typedef struct {
  Fingerprint *items;
  size_t count, capacity;
} Pins;

/* PEM text. The other end needs a certificate from the authority, for a key that is pinned. */
typedef struct {
  const char *authority, *certificate, *key;
  const Pins *accepted;
  const char *token; /* a caller with no certificate yet shows this with each call */
  bool dials_out;    /* it is a site that calls its hub, and so waits longer between attempts */
  const char *proxy; /* the URL of an HTTP proxy for a caller to tunnel through, or NULL */
  const char *proxy_header; /* which gives that proxy a user and a password, or NULL */
} Tls;

/* The detail of a call starts with this if the caller has refused the other end's certificate. */
#define REFUSED_CERTIFICATE "its certificate"

/* Channels are thread-safe. */
typedef struct Transport {
  /* Does not wait. `tls` may be NULL. */
  void *(*connect)(const struct Transport *transport, const char *address, const Tls *tls,
                   Error *error);
  /* Whether it is connected, or becomes so within that time. */
  bool (*is_ready)(void *channel, double seconds);
  void (*call)(void *channel, const char *method, Parcel body, double seconds, Patience *patience,
               Reply *reply);
  void (*disconnect)(void *channel);
  bool is_distant;  /* a call may be slow or lost */
  bool names_sites; /* an address is the name of a site, for which it vouches */
} Transport;

/* A call of which nothing has been read. Either of the last two may be NULL. */
typedef struct {
  const char *method;
  const char *certificate; /* the caller has its key, but nothing else has been checked */
  const char *token;
} Arrival;

typedef struct {
  const char *address;
  const Tls *tls; /* or NULL */
  size_t max_message_bytes;
  Handler *handle;
  /* Called once it listens, and then several times a second. It stops serving on false. */
  bool (*tick)(void *state, int port);
  void *state;
  /* Optional, in place of the authority, the pins and the limit on open calls. It runs between the
   * ticks, and gives a ticket, or else NULL and a refusal. `leave` takes the ticket back. */
  void *(*admit)(void *state, const Arrival *arrival, Reply *refusal);
  void (*leave)(void *state, void *ticket);
} Listener;

enum { MAX_SIGNATURE_BYTES = 512 };

typedef struct {
  unsigned char bytes[MAX_SIGNATURE_BYTES];
  size_t length;
} Signature;

typedef struct PublicKey PublicKey;

/* Keys, requests and certificates are PEM text. What is made is for memory_free. */
typedef struct {
  char *(*make_key)(Error *error);
  char *(*make_authority)(const char *key, const char *name, int days, Error *error);
  char *(*make_request)(const char *key, const char *name, Error *error);
  char *(*sign_request)(const char *request, const char *authority, const char *key, double days,
                        Error *error);
  /* Of a key, a request or a certificate. */
  bool (*fingerprint)(const char *pem, Fingerprint *fingerprint, Error *error);
  /* Refuses a certificate that the authority has not signed, or that is out of date, with a message
   * that starts with `whose`. It sets the time at which the first of the two expires. */
  bool (*check)(const char *certificate, const char *authority, const char *whose, time_t *expiry,
                Error *error);
  bool (*sign)(const char *key, String message, Signature *signature, Error *error);
  /* Reading a key takes far longer than checking a signature, so a key can be kept. */
  PublicKey *(*read_key)(const char *certificate, Fingerprint *fingerprint, Error *error);
  bool (*verify)(PublicKey *key, String message, String signature);
  void (*free_key)(PublicKey *key);
} Certifier;

/* A module is loaded only by the build that it came with. */
#define MODULE_VERSION HANSA_VERSION "/3"

typedef struct {
  const char *version;
  Transport transport;
  bool (*serve)(const Listener *listener, Error *error);
  const Certifier *certifier;
} RemoteModule;

/* An address is a rank's number. */
typedef struct {
  const char *version;
  Transport transport;
  bool (*start)(int *rank, int *rank_count, Error *error);
  /* Answers rank 0, one call at a time, until it finishes. It does `work` after each reply. */
  void (*serve)(Handler *handle, void (*work)(void *state), void *state);
  void (*finish)(void);
} MpiModule;

static inline bool pins_hold(const Pins *pins, const Fingerprint *fingerprint, size_t *place) {
  for (*place = 0; *place < pins->count; ++*place)
    if (strcmp(pins->items[*place].text, fingerprint->text) == 0) return true;
  return false;
}

#endif
