/* Checks the certificate of the end that is called, and remembers why it refused one. gRPC's own
 * check would say only that the handshake failed. */
#ifndef HANSA_REMOTE_VERIFIER_H
#define HANSA_REMOTE_VERIFIER_H

#include "remote/grpc.h"

/* Thread-safe and reference counted, since a handshake may outlive its channel. */
typedef struct Verifier Verifier;

/* Copies the authority and the pins. */
Verifier *verifier_create(const Tls *tls, Error *error);
/* Accepts NULL. */
void verifier_release(Verifier *verifier);

/* Makes it the only check. */
void verifier_install(Verifier *verifier, grpc_tls_credentials_options *options);
/* If a refusal is why the call failed, makes that the reply's detail. */
void verifier_explain(Verifier *verifier, Reply *reply);

#endif
