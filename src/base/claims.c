#include "base/claims.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/output.h"

/* As in checkpoints/memory.bin, or memory-1/RUN/rows. */
enum { MEMBER_DEPTH = 3 };

static _Thread_local Claims current_outputs;

/* Absolute and free of links, also where its last parts do not exist yet. */
static Path real_name(const char *path) {
  Path rest = output_target(path), real;
  if (realpath(rest.text, real.text) != NULL) return real;
  if (realpath(rest.text[0] == '/' ? "/" : ".", real.text) == NULL) return rest;
  char *next = rest.text;
  for (const char *part; (part = strsep(&next, "/")) != NULL;) {
    if (part[0] == '\0' || strcmp(part, ".") == 0) continue;
    Path longer = file_path(real.text, part);
    if (strcmp(part, "..") != 0) {
      if (realpath(longer.text, real.text) == NULL) real = longer;
      continue;
    }
    char *slash = strrchr(real.text, '/');
    slash[slash == real.text] = '\0';
  }
  return real;
}

/* Nothing is lost by writing to a pipe or a device, whoever else uses it. */
static bool is_stream(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

typedef struct {
  const char *folder, *pattern;
  bool (*test)(const char *path, const void *state); /* NULL passes any member */
  const void *state;
  Path found;
} Search;

/* Goes only into folders that the pattern names. */
static bool search_members(Search *search, const char *inner, int depth) {
  DIR *listing = opendir(file_path(search->folder, inner).text);
  if (listing == NULL) return false;
  bool found = false;
  for (const struct dirent *entry; !found && (entry = readdir(listing)) != NULL;) {
    Path name = file_path(inner, entry->d_name);
    if (entry->d_name[0] == '.' || fnmatch(search->pattern, name.text, FNM_EXTMATCH) != 0) continue;
    search->found = file_path(search->folder, name.text);
    found = file_is_regular(search->found.text)
                ? search->test == NULL || search->test(search->found.text, search->state)
                : depth > 1 && search_members(search, name.text, depth - 1);
  }
  closedir(listing);
  return found;
}

/* Gives NULL if it names no members. */
static const char *pattern_of(const Claim *claim) {
  const char *const *pattern = claim->members;
  while (pattern != NULL && pattern[1] != NULL &&
         !search_members(&(Search){claim->path, .pattern = *pattern}, "", MEMBER_DEPTH))
    pattern++;
  return pattern != NULL ? *pattern : NULL;
}

static bool is_same_file(const char *path, const void *other) { return file_is_same(path, other); }

typedef struct {
  const char *path, *pattern;
  Path real;
} Place;

/* Whether the path is that file, or has the name of one of that folder's members. */
static bool place_holds(const char *path, const void *state) {
  const Place *place = state;
  if (file_is_regular(place->path)) return file_is_same(place->path, path);
  Path real = real_name(path);
  size_t length = strlen(place->real.text);
  if (place->pattern == NULL) return strcmp(real.text, place->real.text) == 0;
  if (strncmp(real.text, place->real.text, length) == 0 && real.text[length] == '/' &&
      fnmatch(place->pattern, real.text + length + 1, FNM_EXTMATCH) == 0)
    return true;
  /* A member may be a link to a file elsewhere, or have a second name there. */
  return file_is_regular(path) &&
         search_members(&(Search){place->path, place->pattern, is_same_file, .state = path}, "",
                        MEMBER_DEPTH);
}

static bool find_shared(const Claim *output, const Claim *other, Path *shared) {
  if (is_stream(output->path) || is_stream(other->path)) return false;
  Place written = {output->path, pattern_of(output), real_name(output->path)},
        used = {other->path, pattern_of(other), real_name(other->path)};
  *shared = file_path("", other->path);
  if (place_holds(other->path, &written)) return true;
  *shared = file_path("", output->path);
  if (place_holds(output->path, &used)) return true;
  Search search = {output->path, written.pattern, place_holds, .state = &used};
  bool found = written.pattern != NULL && search_members(&search, "", MEMBER_DEPTH);
  *shared = search.found;
  return found;
}

bool claims_check_apart(const Claim *output, const Claim *other, bool is_input, Error *error) {
  Path shared;
  if (!find_shared(output, other, &shared)) return true;
  if (!is_input)
    error_set(error, HANSA_USAGE_ERROR, "--%s and --%s would both write '%s'", output->option,
              other->option, shared.text);
  else if (file_is_regular(other->path) || strcmp(shared.text, other->path) == 0)
    error_set(error, HANSA_USAGE_ERROR, "the output '%s' would replace an input, '%s'",
              output->path, other->path);
  else
    error_set(error, HANSA_USAGE_ERROR,
              "the output '%s' would replace an input, as that name belongs to the folder '%s'",
              shared.text, other->path);
  return fail_hint(error, "give --%s another name", output->option);
}

Claims claims_set_outputs(Claims outputs) {
  Claims before = current_outputs;
  current_outputs = outputs;
  return before;
}

bool claims_check_input(const Claim *input, Error *error) {
  struct stat status;
  if (current_outputs.count == 0 || stat(input->path, &status) != 0) return true;
  for (size_t i = 0; i < current_outputs.count; i++)
    if (!claims_check_apart(&current_outputs.items[i], input, true, error)) return false;
  return true;
}

bool claims_check_read(const char *path, Error *error) {
  for (size_t i = 0; i < current_outputs.count; i++) {
    const Claim *output = &current_outputs.items[i];
    if (file_is_regular(output->path) &&
        !claims_check_apart(output, &(Claim){.path = path}, true, error))
      return false;
  }
  return true;
}
