#include "remote/verifier.h"

#include <grpc/support/string_util.h>
#include <pthread.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/shared.h"

struct Verifier {
  atomic_size_t references;
  grpc_tls_certificate_verifier_external hooks;
  char *authority;
  Pins pins;
  pthread_mutex_t lock;
  Error refusal; /* of the last handshake */
};

Verifier *verifier_create(const Tls *tls, Error *error) {
  Verifier *verifier = memory_allocate(1, sizeof *verifier, error);
  if (verifier == NULL) return NULL;
  size_t count = tls->accepted->count;
  *verifier = (Verifier){1,
                         {0},
                         memory_copy_text(tls->authority, strlen(tls->authority), error),
                         {memory_allocate(count, sizeof(Fingerprint), error), count, count},
                         .lock = PTHREAD_MUTEX_INITIALIZER};
  if (verifier->authority == NULL || verifier->pins.items == NULL)
    return verifier_release(verifier), NULL;
  memcpy(verifier->pins.items, tls->accepted->items, count * sizeof(Fingerprint));
  return verifier;
}

void verifier_release(Verifier *verifier) {
  if (verifier == NULL || !shared_release(&verifier->references)) return;
  memory_free(verifier->authority);
  memory_free(verifier->pins.items);
  memory_free(verifier);
}

static bool accepts(const Verifier *verifier, const char *certificate, Error *error) {
  Fingerprint key;
  time_t expiry;
  size_t place;
  return openssl_certifier.check(certificate, verifier->authority, REFUSED_CERTIFICATE, &expiry,
                                 error) &&
         openssl_certifier.fingerprint(certificate, &key, error) &&
         (pins_hold(&verifier->pins, &key, &place) ||
          fail(error, HANSA_DATA_ERROR,
               REFUSED_CERTIFICATE " is for the key %s, which is not pinned", key.text));
}

static int verify(void *state, grpc_tls_custom_verification_check_request *request,
                  grpc_tls_on_custom_verification_check_done_cb done, void *done_state,
                  grpc_status_code *status, char **details) {
  (void)done, (void)done_state;
  Verifier *verifier = state;
  const char *certificate = request->peer_info.peer_cert;
  Error refusal = {0};
  bool ok = accepts(verifier, certificate != NULL ? certificate : "", &refusal);
  pthread_mutex_lock(&verifier->lock);
  verifier->refusal = refusal;
  pthread_mutex_unlock(&verifier->lock);
  *status = ok ? GRPC_STATUS_OK : GRPC_STATUS_UNAUTHENTICATED;
  if (!ok) *details = gpr_strdup(REFUSED_CERTIFICATE);
  return true;
}

static void cancel(void *state, grpc_tls_custom_verification_check_request *request) {
  (void)state, (void)request;
}

static void destruct(void *verifier) { verifier_release(verifier); }

void verifier_install(Verifier *verifier, grpc_tls_credentials_options *options) {
  shared_retain(&verifier->references);
  verifier->hooks = (grpc_tls_certificate_verifier_external){verifier, verify, cancel, destruct};
  grpc_tls_certificate_verifier *own =
      grpc_tls_certificate_verifier_external_create(&verifier->hooks);
  grpc_tls_credentials_options_set_certificate_verifier(options, own);
  grpc_tls_certificate_verifier_release(own);
  grpc_tls_credentials_options_set_verify_server_cert(options, false);
  grpc_tls_credentials_options_set_check_call_host(options, false);
}

void verifier_explain(Verifier *verifier, Reply *reply) {
  pthread_mutex_lock(&verifier->lock);
  if (verifier->refusal.status != HANSA_OK && strstr(reply->detail, REFUSED_CERTIFICATE) != NULL)
    snprintf(reply->detail, sizeof reply->detail, "%s", verifier->refusal.message);
  pthread_mutex_unlock(&verifier->lock);
}
