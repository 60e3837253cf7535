#include "site/joining/proxy.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

static const char *read_variable(const char *lower, const char *upper) {
  const char *value = getenv(lower);
  if (value == NULL || value[0] == '\0') value = getenv(upper);
  return value != NULL ? value : "";
}

/* An item of the list is *, the host, or a domain that it is in. */
static bool is_exempt(const char *address) {
  static const char gaps[] = ", ";
  size_t host = (size_t)(strrchr(address, ':') - address);
  for (const char *at = read_variable("no_proxy", "NO_PROXY"); *(at += strspn(at, gaps)) != '\0';
       at += strcspn(at, gaps)) {
    at += strspn(at, "*.");
    size_t length = strcspn(at, gaps);
    if (length == 0 || (length <= host && strncasecmp(address + host - length, at, length) == 0 &&
                        (length == host || address[host - length - 1] == '.')))
      return true;
  }
  return false;
}

/* From USER:PASSWORD, in which %40 is an @. gRPC cannot take that from the URL. */
static const char *make_header(const char *login, size_t length, Arena *arena, Error *error) {
  static const char name[] = "Proxy-Authorization:Basic ";
  size_t room = sodium_base64_ENCODED_LEN(length, sodium_base64_VARIANT_ORIGINAL), count = 0;
  unsigned char *plain = arena_allocate(arena, length + 1, 1, error);
  char *header = arena_allocate(arena, strlen(name) + room, 1, error);
  if (plain == NULL || header == NULL) return NULL;
  for (size_t at = 0; at < length; count++) {
    bool is_escape = login[at] == '%' && length - at > 2 &&
                     sodium_hex2bin(plain + count, 1, login + at + 1, 2, NULL, NULL, NULL) == 0;
    if (!is_escape) plain[count] = (unsigned char)login[at];
    at += is_escape ? 3 : 1;
  }
  sodium_bin2base64(stpcpy(header, name), room, plain, count, sodium_base64_VARIANT_ORIGINAL);
  return header;
}

bool proxy_find(const char *address, Arena *arena, Tls *tls, Error *error) {
  static const char scheme[] = "http://";
  const char *given = read_variable("https_proxy", "HTTPS_PROXY");
  tls->proxy = tls->proxy_header = NULL;
  if (given[0] == '\0' || is_exempt(address)) return true;
  if (strncasecmp(given, scheme, strlen(scheme)) == 0) given += strlen(scheme);
  if (strstr(given, "://") != NULL) {
    error_set(error, HANSA_SYSTEM_ERROR,
              "HTTPS_PROXY names a kind of proxy that a site cannot use");
    return fail_hint(error, "write it as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT; the "
                            "tunnel through it still has the site's own TLS");
  }
  const char *login_end = strrchr(given, '@');
  if (login_end != NULL) {
    tls->proxy_header = make_header(given, (size_t)(login_end - given), arena, error);
    if (tls->proxy_header == NULL) return false;
    given = login_end + 1;
  }
  Text text = {0};
  text_add(&text, "%s%.*s", scheme, (int)strcspn(given, "/"), given);
  return (tls->proxy = arena_take(arena, text_finish(&text, error), error)) != NULL;
}
