#include "site/joining/proxy.h"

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

bool proxy_find(const char *address, Arena *arena, const char **url, Error *error) {
  static const char scheme[] = "http://";
  const char *given = read_variable("https_proxy", "HTTPS_PROXY");
  *url = NULL;
  if (given[0] == '\0' || is_exempt(address)) return true;
  if (strncasecmp(given, scheme, strlen(scheme)) == 0) given += strlen(scheme);
  if (strstr(given, "://") != NULL) {
    error_set(error, HANSA_SYSTEM_ERROR,
              "HTTPS_PROXY names a kind of proxy that a site cannot use");
    return fail_hint(error, "write it as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT; the "
                            "tunnel through it still has the site's own TLS");
  }
  Text text = {0};
  text_add(&text, "%s%.*s", scheme, (int)strcspn(given, "/"), given);
  return (*url = arena_take(arena, text_finish(&text, error), error)) != NULL;
}
