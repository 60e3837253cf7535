/* What the modules offer. They move bytes, and know nothing of executors. */
#ifndef HANSA_SERVICE_TRANSPORT_H
#define HANSA_SERVICE_TRANSPORT_H

#include <stddef.h>
#include <string.h>

#include "base/error.h"
#include "types/dtype.h"

/* gRPC's numbers. */
typedef enum {
  CODE_OK = 0,
  CODE_CANCELLED = 1,
  CODE_INVALID = 3,
  CODE_DEADLINE = 4,
  CODE_DENIED = 7,
  CODE_EXHAUSTED = 8,
  CODE_STALE = 9,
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
} Patience;

typedef struct {
  const char *method;
  const char *caller; /* the same for all the calls of one connection */
  Parcel body;
  Patience *patience; /* lasts while the caller still waits */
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
} Tls;

/* Channels are thread-safe. */
typedef struct {
  /* Does not wait. `tls` may be NULL, and outlives the channel. */
  void *(*connect)(const char *address, const Tls *tls, Error *error);
  /* Whether it is connected, or becomes so within that time. */
  bool (*is_ready)(void *channel, double seconds);
  void (*call)(void *channel, const char *method, Parcel body, double seconds, Patience *patience,
               Reply *reply);
  void (*disconnect)(void *channel);
  bool is_distant; /* a call may be slow or lost */
} Transport;

typedef struct {
  const char *address;
  const Tls *tls; /* or NULL */
  size_t max_message_bytes;
  Handler *handle;
  /* Called once it listens, and then several times a second. It stops serving on false. */
  bool (*tick)(void *state, int port);
  void *state;
} Listener;

enum { MAX_SIGNATURE_BYTES = 512 };

typedef struct {
  unsigned char bytes[MAX_SIGNATURE_BYTES];
  size_t length;
} Signature;

/* Keys, requests and certificates are PEM text. What is made is for memory_free. */
typedef struct {
  char *(*make_key)(Error *error);
  char *(*make_authority)(const char *key, const char *name, int days, Error *error);
  char *(*make_request)(const char *key, const char *name, Error *error);
  char *(*sign_request)(const char *request, const char *authority, const char *key, int days,
                        Error *error);
  /* Of a key, a request or a certificate. */
  bool (*fingerprint)(const char *pem, Fingerprint *fingerprint, Error *error);
  bool (*sign)(const char *key, String message, Signature *signature, Error *error);
  bool (*verify)(const char *certificate, String message, String signature);
} Certifier;

/* A module is loaded only by the build that it came with. */
#define MODULE_VERSION HANSA_VERSION "/1"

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
