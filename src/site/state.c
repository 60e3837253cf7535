#include "site/state.h"

#include <dirent.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "site/source.h"

static bool has_ledger(const char *state) {
  return access(file_path(state, SITE_LEDGER_FILE).text, F_OK) == 0;
}

/* The same rows under another name have the same ledger. A file that has gone from the same folder
 * may be this one in another layout, which only the owner can say. */
static bool find_earlier_state(const char *base, DataSource own, Path *state, Error *error) {
  Path doubtful = {""};
  DIR *listing = opendir(base);
  const char *folder = dirname(own.path);
  bool is_found = false;
  for (const struct dirent *entry;
       !is_found && listing != NULL && (entry = readdir(listing)) != NULL;) {
    Path other = file_path(base, entry->d_name);
    DataSource source;
    if (entry->d_name[0] == '.' || !has_ledger(other.text) || !source_read(other.text, &source))
      continue;
    if ((is_found = source_overlaps(&source, &own)))
      *state = other;
    else if (access(source.path, F_OK) != 0 && strcmp(dirname(source.path), folder) == 0)
      doubtful = other;
  }
  if (listing != NULL) closedir(listing);
  if (is_found || doubtful.text[0] == '\0') return true;
  error_set(error, HANSA_DATA_ERROR,
            "the ledger in '%.500s' is for a file that has gone from this folder, and may be for "
            "these rows",
            doubtful.text);
  return fail_hint(error, "give that folder to --state if it is, and a new one if it is not");
}

/* It does not depend on where the site is started, or a budget could be lost by accident. */
static bool find_default(const char *name, const DataSource *source, Path *state, Error *error) {
  Text escaped = {0};
  for (const char *at = name; *at != '\0'; at++)
    text_add(&escaped, *at == '/' || *at == '%' || (*at == '.' && at == name) ? "%%%02X" : "%c",
             *at);
  char *leaf = text_finish(&escaped, error),
       *base = leaf != NULL ? file_in_state_folder("", error) : NULL;
  if (base != NULL) *state = file_path(base, leaf);
  if (error->status == HANSA_USAGE_ERROR) error_set_hint(error, "give the site --state DIR");
  bool ok = base != NULL && (source == NULL || has_ledger(state->text) ||
                             find_earlier_state(base, *source, state, error));
  memory_free(leaf);
  memory_free(base);
  return ok;
}

const char *state_open(const SiteOptions *options, const char *name, Arena *arena, Error *error) {
  const char *given = options->state;
  DataSource source;
  Path state;
  /* Any site's ledger is charged, and counts if the site is later given a budget. */
  bool has_source = given == NULL && source_describe(options->data.paths.items[0], &source);
  bool seeks_ledger = has_source && options->has_budget;
  if (given == NULL && !find_default(name, seeks_ledger ? &source : NULL, &state, error))
    return NULL;
  const char *folder =
      given != NULL ? given : arena_copy_text(arena, state.text, strlen(state.text), error);
  if (folder == NULL || !file_make_private_folders(folder, error)) return NULL;
  return !has_source || source_write(folder, &source, error) ? folder : NULL;
}

bool state_read_secret(const char *folder, Digest *secret, Error *error) {
  Path path = file_path(folder, "secret");
  unsigned char random[32];
  randombytes_buf(random, sizeof random);
  if (access(path.text, F_OK) != 0 && !file_replace(path.text, random, sizeof random, error))
    return false;
  size_t length;
  char *bytes = file_read(path.text, sizeof random, &length, error);
  if (bytes != NULL) *secret = digest_bytes(bytes, length);
  memory_free(bytes);
  return bytes != NULL;
}
