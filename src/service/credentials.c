#include "service/credentials.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/activity.h"
#include "base/clock.h"
#include "base/output.h"
#include "service/methods.h"
#include "service/modules.h"

enum { MAX_CREDENTIAL_BYTES = 1 << 20, WARNED_SECONDS = 30 * 24 * 3600 };

typedef struct KnownKey {
  Digest certificate;
  PublicKey *key;
} KnownKey;

const char *credentials_read_file(const char *folder, const char *name, Arena *arena,
                                  Error *error) {
  size_t length;
  char *path = file_join(folder, name, error);
  char *text = path != NULL ? file_read(path, MAX_CREDENTIAL_BYTES, &length, error) : NULL;
  memory_free(path);
  if (text == NULL) error_set_hint(error, "`hansa certs` makes it; docs/deploy.md has the steps");
  return arena_take(arena, text, error);
}

/* A key that is there already is kept, so its fingerprint outlives a certificate. */
const char *credentials_own_key(const Certifier *certifier, const char *folder, Arena *arena,
                                Error *error) {
  if (access(file_path(folder, TLS_KEY).text, F_OK) == 0)
    return credentials_read_file(folder, TLS_KEY, arena, error);
  const char *key = arena_take(arena, certifier->make_key(error), error);
  return key != NULL && file_make_folders(folder, error) &&
                 output_secret(file_path(folder, TLS_KEY).text, key, error)
             ? key
             : NULL;
}

bool pins_add(Pins *pins, const char *text, size_t length, Error *error) {
  Fingerprint pin = {0};
  size_t count = 0, at = 0, place;
  for (; at < length &&
         (text[at] == ':' || (isxdigit((unsigned char)text[at]) && count < sizeof pin.text - 1));
       at++)
    if (text[at] != ':') pin.text[count++] = (char)tolower(text[at]);
  if (at == length && count == sizeof pin.text - 1)
    return pins_hold(pins, &pin, &place) || list_push(pins, pin, error);
  error_set(error, HANSA_DATA_ERROR, "'%.*s' is not a fingerprint of 64 hexadecimal digits",
            length < 200 ? (int)length : 200, text);
  return fail_hint(error, "`hansa certs show` prints one");
}

/* A line's first word is a fingerprint, unless it starts a comment. */
bool pins_read(const char *folder, const char *name, Pins *pins, Error *error) {
  static const char byte_order_mark[] = "\xEF\xBB\xBF";
  char *path = file_join(folder, name, error);
  if (path == NULL) return false;
  Arena arena = {0};
  const char *at =
      access(path, F_OK) == 0 ? credentials_read_file(folder, name, &arena, error) : "";
  bool ok = at != NULL;
  if (ok && strncmp(at, byte_order_mark, strlen(byte_order_mark)) == 0)
    at += strlen(byte_order_mark);
  for (; ok && *(at += strspn(at, " \t\r\n")) != '\0'; at += strcspn(at, "\r\n"))
    ok = *at == '#' || pins_add(pins, at, strcspn(at, " \t\r\n#"), error) ||
         fail_note(error, "in '%s'", path);
  arena_destroy(&arena);
  memory_free(path);
  return ok;
}

static String digest_text(const Digest *digest) {
  return (String){digest->text, strlen(digest->text)};
}

static bool sign_note(const Roster *roster, const Digest *digest, Packer *packer,
                      Wire__Note *note) {
  const Credentials *credentials = (const Credentials *)roster;
  Signature *signature = packer_allocate(packer, 1, sizeof *signature);
  if (signature == NULL || !credentials->certifier->sign(credentials->tls.key, digest_text(digest),
                                                         signature, packer->error))
    return false;
  note->signature = (ProtobufCBinaryData){signature->length, signature->bytes};
  note->certificate = (char *)credentials->tls.certificate;
  return true;
}

/* Needs the lock. A place keeps its first key, which is that of any later certificate too. */
static bool find_signer(Credentials *credentials, const char *certificate, size_t *place,
                        Error *error) {
  Digest digest = digest_bytes(certificate, strlen(certificate));
  for (*place = 0; *place < credentials->sites.count; ++*place)
    if (strcmp(credentials->known[*place].certificate.text, digest.text) == 0) return true;
  Fingerprint signer;
  PublicKey *key = credentials->certifier->read_key(certificate, &signer, error);
  if (key == NULL) return false;
  KnownKey *known =
      pins_hold(&credentials->sites, &signer, place) ? &credentials->known[*place] : NULL;
  if (known != NULL) known->certificate = digest;
  if (known != NULL && known->key == NULL) return known->key = key, true;
  credentials->certifier->free_key(key);
  if (known != NULL) return true;
  error_set_code(error, CODE_DENIED, "a secure sum includes %s, which this site has not pinned",
                 signer.text);
  return fail_hint(error,
                   "if it is a peer, add it there with `hansa certs pin --site`, or at a hub "
                   "have the owners compare and confirm the roster");
}

static bool verify_note(const Roster *roster, const Digest *digest, const Wire__Note *note,
                        size_t *place, Error *error) {
  Credentials *credentials = (Credentials *)roster;
  pthread_mutex_lock(&credentials->lock);
  bool is_pinned = find_signer(credentials, note->certificate, place, error);
  pthread_mutex_unlock(&credentials->lock);
  return is_pinned &&
         (credentials->certifier->verify(credentials->known[*place].key, digest_text(digest),
                                         bytes_of(note->signature)) ||
          fail_code(error, CODE_DENIED, "a note of a secure sum is not signed by %s",
                    credentials->sites.items[*place].text));
}

bool credentials_start_roster(Credentials *credentials, Error *error) {
  credentials->roster =
      (Roster){credentials->sites.count, .sign = sign_note, .verify = verify_note};
  credentials->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  return (credentials->known = arena_allocate(&credentials->arena, credentials->sites.count + 1,
                                              sizeof(KnownKey), error)) != NULL;
}

static bool check_own_certificate(const Credentials *credentials, const char *folder,
                                  Error *error) {
  const Tls *tls = &credentials->tls;
  time_t expiry;
  if (!credentials->certifier->check(tls->certificate, tls->authority, "the certificate", &expiry,
                                     error)) {
    error_add_note(error, "in '%s'", folder);
    return fail_hint(error, "have the authority run `hansa certs sign` on its " TLS_REQUEST
                            " again; the key and the pins stay as they are");
  }
  if (expiry - time(NULL) < WARNED_SECONDS)
    activity_warn("the certificate in '%s' expires at %s; `hansa certs sign` renews it", folder,
                  clock_stamp(expiry).text);
  return true;
}

static bool check_own_key(Credentials *credentials, const char *folder, bool serves, Error *error) {
  Fingerprint key, certified, authority;
  const Certifier *certifier = credentials->certifier;
  if (!certifier->fingerprint(credentials->tls.key, &key, error) ||
      !certifier->fingerprint(credentials->tls.certificate, &certified, error) ||
      !certifier->fingerprint(credentials->tls.authority, &authority, error))
    return fail_note(error, "in '%s'", folder);
  if (strcmp(key.text, certified.text) != 0)
    return fail(error, HANSA_DATA_ERROR,
                "in '%s', " TLS_CERTIFICATE " is for another key than " TLS_KEY, folder);
  return !serves || pins_add(&credentials->sites, key.text, strlen(key.text), error);
}

bool credentials_read(Credentials *credentials, const char *folder, bool serves, Error *error) {
  const RemoteModule *module = module_remote(error);
  Arena *arena = &credentials->arena;
  Tls *tls = &credentials->tls;
  if (module == NULL) return false;
  credentials->certifier = module->certifier;
  tls->accepted = serves ? &credentials->coordinators : &credentials->sites;
  if ((tls->key = credentials_read_file(folder, TLS_KEY, arena, error)) == NULL ||
      (tls->certificate = credentials_read_file(folder, TLS_CERTIFICATE, arena, error)) == NULL ||
      (tls->authority = credentials_read_file(folder, TLS_AUTHORITY, arena, error)) == NULL ||
      !pins_read(folder, TLS_COORDINATORS, &credentials->coordinators, error) ||
      !pins_read(folder, TLS_SITES, &credentials->sites, error) ||
      !check_own_key(credentials, folder, serves, error) ||
      !check_own_certificate(credentials, folder, error) ||
      !credentials_start_roster(credentials, error))
    return false;
  if (tls->accepted->count > 0) return true;
  const char *role = serves ? "coordinator" : "site";
  error_set(error, HANSA_DATA_ERROR, "'%s' pins no %s, so it would accept none", folder, role);
  return fail_hint(error, "run `hansa certs pin %s --%s FINGERPRINT`", folder, role);
}

void credentials_destroy(Credentials *credentials) {
  if (credentials->tls.key != NULL)
    sodium_memzero((char *)credentials->tls.key, strlen(credentials->tls.key));
  for (size_t i = 0; credentials->known != NULL && i < credentials->sites.count; i++)
    if (credentials->known[i].key != NULL)
      credentials->certifier->free_key(credentials->known[i].key);
  memory_free(credentials->coordinators.items);
  memory_free(credentials->sites.items);
  arena_destroy(&credentials->arena);
}

/* No name is looked up: one other than localhost might lead anywhere. */
static bool is_loopback(const char *host) {
  struct in_addr number;
  return strcmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
         (inet_pton(AF_INET, host, &number) == 1 && ntohl(number.s_addr) >> 24 == 127);
}

bool address_check(const char *address, bool may_travel, Error *error) {
  char host[MAX_NAME_BYTES + 1], port[6];
  int end = 0;
  if (address[0] == '[') sscanf(address, "%199[][0-9a-fA-F:.]%n", host, &end);
  const char *close = end > 0 ? strchr(host, ']') : NULL;
  if (close != NULL)
    host[end = (int)(close + 1 - host)] = '\0';
  else if (address[0] == '[' || sscanf(address, "%199[-a-zA-Z0-9._]%n", host, &end) != 1)
    end = 0;
  int rest = 0;
  if (end == 0 || sscanf(address + end, ":%5[0-9]%n", port, &rest) != 1 ||
      address[end + rest] != '\0' || strtol(port, NULL, 10) > UINT16_MAX) {
    error_set(error, HANSA_USAGE_ERROR, "'%s' is not HOST:PORT", address);
    return fail_hint(error, "write it as in 127.0.0.1:10000, clinic.example:10000 or [::1]:10000");
  }
  if (may_travel || is_loopback(host)) return true;
  error_set(error, HANSA_USAGE_ERROR, "'%s' is not loopback, and nothing would protect the traffic",
            address);
  return fail_hint(error, "give --tls DIR or, on a network that you trust, --insecure");
}
