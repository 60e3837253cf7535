/* Whole files. Errors name the path and the system's reason. */
#ifndef HANSA_BASE_FILE_H
#define HANSA_BASE_FILE_H

#include <limits.h>

#include "base/arena.h"
#include "base/text.h"

/* The contents with a NUL after them, for memory_free. A file over the limit is refused. */
char *file_read(const char *path, size_t limit_bytes, size_t *length, Error *error);
/* As base/output.h describes, so a reader sees the old file or the whole new one. */
bool file_replace(const char *path, const void *bytes, size_t length, Error *error);
/* The same for contents that lie in several places, which are written in turn and never joined. */
typedef struct {
  const void *bytes;
  size_t length;
} FilePart;
bool file_replace_parts(const char *path, const FilePart *parts, size_t count, Error *error);
/* The same for text, which it empties. */
bool file_replace_text(const char *path, Text *text, Error *error);
/* Makes the folder, and any above it that are missing. */
bool file_make_folders(const char *path, Error *error);
/* The same, so that only their owner can enter those that it makes, and the last in any case. */
bool file_make_private_folders(const char *path, Error *error);
/* That name in the user's folder of Hansa's state, ~/.local/state/hansa, for memory_free. */
char *file_in_state_folder(const char *name, Error *error);
/* Such a file can be read again, where a look at a pipe would lose its first bytes. */
bool file_is_regular(const char *path);
/* Whether both paths lead to one file that exists. */
bool file_is_same(const char *first, const char *second);
/* Space in a nameless file under TMPDIR, mapped until the arena is destroyed. */
void *file_map_temporary(size_t byte_count, Arena *arena, Error *error);
/* Such as ".pb", in any case. */
bool file_has_suffix(const char *path, const char *suffix);
/* Where the name without its folder, .gz and extension starts, and its length. */
const char *file_stem(const char *path, size_t *length);
/* folder/name, for memory_free. */
char *file_join(const char *folder, const char *name, Error *error);
typedef struct {
  char text[PATH_MAX + 1];
} Path;

/* The same for a question that must not fail. One that does not fit stays too long to exist. */
Path file_path(const char *folder, const char *name);
/* Fails, for a file that is over the limit. */
bool file_refuse_size(const char *path, size_t limit_bytes, Error *error);
/* The path up to and with its last slash, or "" if it has none. */
Path file_folder(const char *path);
/* Reports errno as "cannot <action> '<path>': <reason>". */
void file_error(const char *action, const char *path, Error *error);
#define fail_file(action, path, error) (file_error(action, path, error), failed())

#endif
