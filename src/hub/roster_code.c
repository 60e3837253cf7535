#include "hub/roster_code.h"

#include <ctype.h>

#include "service/credentials.h"
#include "service/methods.h"

/* Crockford's, which has no letters that are taken for others. */
static const char alphabet[] = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";

RosterCode roster_code(const json_object *sites) {
  Hash hash;
  hash_begin(&hash);
  hash_add_text(&hash, "hansa roster 1");
  for (size_t i = 0; i < json_count(sites); i++) {
    hash_add_text(&hash, json_member_text(json_item(sites, i), "name"));
    hash_add_text(&hash, json_member_text(json_item(sites, i), "key"));
  }
  unsigned char bytes[crypto_generichash_BYTES];
  crypto_generichash_final(&hash, bytes, sizeof bytes);
  RosterCode code = {""};
  for (size_t i = 0; i + 1 < sizeof code.text; i++)
    code.text[i] = (char)(i % 5 == 4 ? '-' : alphabet[bytes[i] % 32]);
  return code;
}

bool roster_code_matches(const char *typed, const RosterCode *code) {
  const char *own = code->text;
  for (; *typed != '\0'; typed++) {
    /* A word processor turns a hyphen into a dash, which is not ASCII. */
    if (!isalnum((unsigned char)*typed)) continue;
    int letter = toupper(*typed);
    own += *own == '-';
    if (*own++ != (letter == 'O' ? '0' : letter == 'I' || letter == 'L' ? '1' : letter))
      return false;
  }
  return *own == '\0';
}

bool member_name_check(const char *name, Error *error) {
  size_t length = strlen(name);
  bool ok = length > 0 && length <= LONGEST_COMMON_NAME && text_is_utf8(name, length) &&
            strchr(". -", name[0]) == NULL && name[length - 1] != ' ' &&
            strpbrk(name, "/\\,") == NULL;
  for (size_t i = 0; ok && i < length; i++) ok = text_control_length(name + i) == 0;
  if (ok) return true;
  error_set(error, HANSA_USAGE_ERROR, "'%.100s' cannot be the name of a site", name);
  text_hide_controls(error->message);
  return fail_hint(
      error,
      "use up to %d bytes on one line, with no slash or comma, that start with no dot, "
      "space or hyphen",
      LONGEST_COMMON_NAME);
}
