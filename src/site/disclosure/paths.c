#include "site/disclosure/paths.h"

#include <stdio.h>
#include <string.h>

/* The length of the quoted path at `at`, or 0. The text may have been cut short within it. */
static size_t quoted_length(const char *at, const char *path) {
  size_t same = 0;
  if (*at++ != '\'') return 0;
  while (path[same] != '\0' && at[same] == path[same]) same++;
  if (same == 0 || (at[same] != '\0' && path[same] != '\0') ||
      (strchr("'/", at[same]) == NULL && path[same - 1] != '/'))
    return 0;
  same += strcspn(at + same, "'");
  return 1 + same + (at[same] != '\0');
}

static void replace(char *text, size_t capacity, const char *path, const char *words) {
  char rest[sizeof((Error *)0)->message];
  for (char *at = text; *at != '\0'; at++) {
    size_t length = quoted_length(at, path);
    if (length == 0) continue;
    snprintf(rest, sizeof rest, "%s", at + length);
    if (snprintf(at, capacity - (size_t)(at - text), "%s%s", words, rest) < 0) *at = '\0';
  }
}

void paths_hide(const Flags *flags, Error *error) {
  for (size_t i = 0; flags != NULL && i < flags->given.count; i++) {
    const Flag *flag = &flags->given.items[i];
    const char *words =
        flag->option->file_kind == A_DATA_SET ? "the site's data" : "a file of the site's";
    for (size_t j = 0; flag->option->file_use != FILE_NONE && j < flag->values.count; j++) {
      replace(error->message, sizeof error->message, flag->values.items[j], words);
      replace(error->hint, sizeof error->hint, flag->values.items[j], words);
      replace(error->notes, sizeof error->notes, flag->values.items[j], words);
    }
  }
}
