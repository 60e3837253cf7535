#include "module.h"

#include <stdio.h>

#include "base/digest.h"
#include "base/text.h"

const char *fuzz_key_holder = "";

static const char *holder_of(const char *text) {
  const char *colon = strchr(text, ':');
  return colon != NULL ? colon + 1 : NULL;
}

static char *write_for(const char *kind, const char *other, Error *error) {
  if (holder_of(other) == NULL) return error_set(error, HANSA_DATA_ERROR, "it is not PEM"), NULL;
  Text text = {0};
  text_add(&text, "%s:%s", kind, holder_of(other));
  return text_finish(&text, error);
}

static char *make_key(Error *error) {
  Text text = {0};
  text_add(&text, "key:%s", fuzz_key_holder);
  return text_finish(&text, error);
}

static char *make_authority(const char *key, const char *name, int days, Error *error) {
  (void)name, (void)days;
  return write_for("authority", key, error);
}

static char *make_request(const char *key, const char *name, Error *error) {
  (void)name;
  return write_for("request", key, error);
}

static char *sign_request(const char *request, const char *authority, const char *key, double days,
                          Error *error) {
  (void)authority, (void)key, (void)days;
  return write_for("issued", request, error);
}

static bool fingerprint(const char *text, Fingerprint *found, Error *error) {
  const char *holder = holder_of(text);
  if (holder == NULL) return fail(error, HANSA_DATA_ERROR, "it is not PEM");
  snprintf(found->text, sizeof found->text, "%s", digest_bytes(holder, strlen(holder)).text);
  return true;
}

static bool check(const char *certificate, const char *authority, const char *whose, time_t *expiry,
                  Error *error) {
  (void)authority;
  *expiry = time(NULL) + 1000000;
  return holder_of(certificate) != NULL || fail(error, HANSA_DATA_ERROR, "%s is not PEM", whose);
}

static void *connect_nowhere(const Transport *transport, const char *address, const Tls *tls,
                             Error *error) {
  (void)transport, (void)address, (void)tls;
  return memory_allocate(1, 1, error);
}

static bool is_ready(void *channel, double seconds) {
  (void)channel, (void)seconds;
  return true;
}

static const Certifier certifier = {make_key,     make_authority, make_request,
                                    sign_request, fingerprint,    .check = check};

RemoteModule fuzz_module = {.transport = {connect_nowhere, is_ready, .disconnect = memory_free},
                            .certifier = &certifier};

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
const RemoteModule *__wrap_module_remote(Error *error) {
  (void)error;
  return &fuzz_module;
}

/* So that an input can know an executor's id, and an invitation's token. */
void __wrap_randombytes_buf(void *bytes, size_t length) { memset(bytes, 0, length); }
/* NOLINTEND(bugprone-reserved-identifier) */
