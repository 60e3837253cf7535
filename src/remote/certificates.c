/* Keys, requests, certificates and signatures, through OpenSSL. Keys are ECDSA on P-256. */
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "remote/grpc.h"

enum { SERIAL_BITS = 127, DAY_SECONDS = 24 * 3600, CLOCK_SLACK_SECONDS = DAY_SECONDS };

/* gRPC's threads may be in a handshake when the process exits, so OpenSSL must not free its state
 * then. It heeds this only before its first use, hence when the module is loaded. */
__attribute__((constructor)) static void keep_openssl_at_exit(void) {
  (void)OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

static void *refuse(const char *action, Error *error) {
  const char *reason = ERR_reason_error_string(ERR_peek_last_error());
  error_set(error, HANSA_DATA_ERROR, "cannot %s: %s", action,
            reason != NULL ? reason : "it is not PEM of that kind");
  ERR_clear_error();
  return NULL;
}

/* A key with a passphrase is refused, where OpenSSL would prompt for it. */
static void *read_pem(const char *pem, void *(*read)(BIO *source)) {
  BIO *source = BIO_new_mem_buf(pem, -1);
  void *object = source != NULL ? read(source) : NULL;
  BIO_free(source);
  return object;
}

static void *as_key(BIO *source) { return PEM_read_bio_PrivateKey(source, NULL, NULL, ""); }
static void *as_request(BIO *source) { return PEM_read_bio_X509_REQ(source, NULL, NULL, ""); }
static void *as_certificate(BIO *source) { return PEM_read_bio_X509(source, NULL, NULL, ""); }

/* Takes the sink. */
static char *take_text(BIO *sink, bool written, const char *action, Error *error) {
  char *bytes = NULL;
  long length = written ? BIO_get_mem_data(sink, &bytes) : 0;
  char *text = length > 0 ? memory_copy_text(bytes, (size_t)length, error) : refuse(action, error);
  BIO_free(sink);
  return text;
}

static char *make_key(Error *error) {
  EVP_PKEY *key = EVP_EC_gen("P-256");
  BIO *sink = BIO_new(BIO_s_secmem());
  bool ok =
      key != NULL && sink != NULL && PEM_write_bio_PrivateKey(sink, key, NULL, NULL, 0, NULL, NULL);
  EVP_PKEY_free(key);
  return take_text(sink, ok, "make a key", error);
}

static X509_NAME *make_name(const char *text) {
  X509_NAME *name = X509_NAME_new();
  if (name != NULL &&
      X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_UTF8, (const unsigned char *)text, -1, -1, 0))
    return name;
  X509_NAME_free(name);
  return NULL;
}

static bool extend(X509 *certificate, X509 *issuer, int kind, const char *value) {
  X509V3_CTX context;
  X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
  X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, kind, value);
  bool ok = extension != NULL && X509_add_ext(certificate, extension, -1);
  X509_EXTENSION_free(extension);
  return ok;
}

/* Only the name and the key are taken from a request, so it cannot ask to be an authority. */
static bool add_uses(X509 *certificate, X509 *issuer) {
  if (!extend(certificate, certificate, NID_subject_key_identifier, "hash")) return false;
  if (issuer == NULL)
    return extend(certificate, certificate, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
           extend(certificate, certificate, NID_key_usage, "critical,keyCertSign");
  return extend(certificate, issuer, NID_authority_key_identifier, "keyid") &&
         extend(certificate, issuer, NID_basic_constraints, "critical,CA:FALSE") &&
         extend(certificate, issuer, NID_key_usage, "critical,digitalSignature") &&
         extend(certificate, issuer, NID_ext_key_usage, "serverAuth,clientAuth") &&
         extend(certificate, issuer, NID_subject_alt_name, "DNS:" CERTIFIED_NAME);
}

/* With no issuer, it is an authority's own. Any other NULL fails. */
static char *certify(const X509_NAME *subject, EVP_PKEY *key, X509 *issuer, EVP_PKEY *signer,
                     double days, Error *error) {
  X509 *certificate = X509_new();
  BIGNUM *serial = BN_new();
  BIO *sink = BIO_new(BIO_s_mem());
  bool ok =
      subject != NULL && key != NULL && signer != NULL && certificate != NULL && serial != NULL &&
      sink != NULL && X509_set_version(certificate, X509_VERSION_3) &&
      BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
      BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
      X509_gmtime_adj(X509_getm_notBefore(certificate), -CLOCK_SLACK_SECONDS) &&
      X509_gmtime_adj(X509_getm_notAfter(certificate), (long)(days * DAY_SECONDS)) &&
      X509_set_subject_name(certificate, subject) &&
      X509_set_issuer_name(certificate, issuer != NULL ? X509_get_subject_name(issuer) : subject) &&
      X509_set_pubkey(certificate, key) && add_uses(certificate, issuer) &&
      X509_sign(certificate, signer, EVP_sha256()) && PEM_write_bio_X509(sink, certificate);
  BN_free(serial);
  X509_free(certificate);
  return take_text(sink, ok, "make a certificate", error);
}

static char *make_authority(const char *pem, const char *name, int days, Error *error) {
  EVP_PKEY *key = read_pem(pem, as_key);
  X509_NAME *subject = make_name(name);
  char *text = certify(subject, key, NULL, key, days, error);
  X509_NAME_free(subject);
  EVP_PKEY_free(key);
  return text;
}

static char *make_request(const char *pem, const char *name, Error *error) {
  EVP_PKEY *key = read_pem(pem, as_key);
  X509_NAME *subject = make_name(name);
  X509_REQ *request = X509_REQ_new();
  BIO *sink = BIO_new(BIO_s_mem());
  bool ok = key != NULL && subject != NULL && request != NULL && sink != NULL &&
            X509_REQ_set_subject_name(request, subject) && X509_REQ_set_pubkey(request, key) &&
            X509_REQ_sign(request, key, EVP_sha256()) && PEM_write_bio_X509_REQ(sink, request);
  X509_REQ_free(request);
  X509_NAME_free(subject);
  EVP_PKEY_free(key);
  return take_text(sink, ok, "make a request", error);
}

static char *sign_request(const char *pem, const char *authority, const char *key, double days,
                          Error *error) {
  X509_REQ *request = read_pem(pem, as_request);
  X509 *issuer = read_pem(authority, as_certificate);
  EVP_PKEY *signer = read_pem(key, as_key);
  char *text = NULL;
  if (request == NULL || X509_REQ_verify(request, X509_REQ_get0_pubkey(request)) != 1)
    refuse("verify the request", error);
  else if (issuer == NULL || signer == NULL || !X509_check_private_key(issuer, signer))
    refuse("sign as that authority", error);
  else
    text = certify(X509_REQ_get_subject_name(request), X509_REQ_get0_pubkey(request), issuer,
                   signer, days, error);
  X509_REQ_free(request);
  X509_free(issuer);
  EVP_PKEY_free(signer);
  return text;
}

/* A fingerprint and a signature's check both come through here, so they mean the same key. */
static EVP_PKEY *public_key(const char *pem) {
  X509 *certificate = read_pem(pem, as_certificate);
  X509_REQ *request = certificate == NULL ? read_pem(pem, as_request) : NULL;
  EVP_PKEY *key = certificate != NULL ? X509_get_pubkey(certificate)
                  : request != NULL   ? X509_REQ_get_pubkey(request)
                                      : read_pem(pem, as_key);
  X509_free(certificate);
  X509_REQ_free(request);
  ERR_clear_error();
  return key;
}

static PublicKey *read_key(const char *pem, Fingerprint *found, Error *error) {
  EVP_PKEY *key = public_key(pem);
  unsigned char *encoded = NULL, hash[SHA256_DIGEST_LENGTH];
  int length = key != NULL ? i2d_PUBKEY(key, &encoded) : 0;
  bool ok = length > 0 && SHA256(encoded, (size_t)length, hash) != NULL;
  for (size_t i = 0; ok && i < sizeof hash; i++) snprintf(found->text + 2 * i, 3, "%02x", hash[i]);
  OPENSSL_free(encoded);
  if (ok) return (PublicKey *)key;
  EVP_PKEY_free(key);
  return refuse("read a key or a certificate", error);
}

static void free_key(PublicKey *key) { EVP_PKEY_free((EVP_PKEY *)key); }

static bool fingerprint(const char *pem, Fingerprint *found, Error *error) {
  PublicKey *key = read_key(pem, found, error);
  free_key(key);
  return key != NULL;
}

static time_t time_of(const ASN1_TIME *when) {
  struct tm parts;
  return ASN1_TIME_to_tm(when, &parts) == 1 ? timegm(&parts) : 0;
}

static bool check_dates(const X509 *certificate, const char *whose, const char *which,
                        time_t *expiry, Error *error) {
  time_t start = time_of(X509_get0_notBefore(certificate)),
         end = time_of(X509_get0_notAfter(certificate)), now = time(NULL);
  if (end < *expiry) *expiry = end;
  if (now >= start && now < end) return true;
  return fail(error, HANSA_DATA_ERROR, "%s%s %s %s, by this machine's clock", whose, which,
              now < start ? "is not valid until" : "expired at",
              clock_stamp(now < start ? start : end).text);
}

static bool check(const char *pem, const char *authority, const char *whose, time_t *expiry,
                  Error *error) {
  X509 *certificate = read_pem(pem, as_certificate), *issuer = read_pem(authority, as_certificate);
  *expiry = LONG_MAX;
  bool ok = ((certificate != NULL && issuer != NULL &&
              X509_check_issued(issuer, certificate) == X509_V_OK &&
              X509_verify(certificate, X509_get0_pubkey(issuer)) == 1) ||
             fail(error, HANSA_DATA_ERROR, "%s is from another authority", whose)) &&
            check_dates(certificate, whose, "", expiry, error) &&
            check_dates(issuer, whose, " is from an authority whose own", expiry, error);
  X509_free(certificate);
  X509_free(issuer);
  ERR_clear_error();
  return ok;
}

static bool sign(const char *pem, String message, Signature *signature, Error *error) {
  EVP_PKEY *key = read_pem(pem, as_key);
  EVP_MD_CTX *context = EVP_MD_CTX_new();
  signature->length = sizeof signature->bytes;
  bool ok = key != NULL && context != NULL &&
            EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
            EVP_DigestSign(context, signature->bytes, &signature->length,
                           (const unsigned char *)message.bytes, message.length) == 1;
  EVP_MD_CTX_free(context);
  EVP_PKEY_free(key);
  return ok || refuse("sign", error) != NULL;
}

static bool verify(PublicKey *key, String message, String signature) {
  EVP_MD_CTX *context = EVP_MD_CTX_new();
  bool ok = context != NULL &&
            EVP_DigestVerifyInit(context, NULL, EVP_sha256(), NULL, (EVP_PKEY *)key) == 1 &&
            EVP_DigestVerify(context, (const unsigned char *)signature.bytes, signature.length,
                             (const unsigned char *)message.bytes, message.length) == 1;
  EVP_MD_CTX_free(context);
  ERR_clear_error();
  return ok;
}

const Certifier openssl_certifier = {make_key,    make_authority, make_request, sign_request,
                                     fingerprint, check,          sign,         read_key,
                                     verify,      free_key};
