#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/claims.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"

void file_error(const char *action, const char *path, Error *error) {
  int cause = errno;
  error_set(error, HANSA_SYSTEM_ERROR, "cannot %s '%s': %s", action, path, strerror(cause));
  if (cause == ENOENT) error_set_hint(error, "check the path; it is read from the current folder");
  if (cause == ENOSPC) error_set_hint(error, "free some space, or write somewhere else");
}

bool file_refuse_size(const char *path, size_t limit_bytes, Error *error) {
  return fail(error, HANSA_LIMIT_ERROR, "'%s' is larger than the limit of %zu bytes", path,
              limit_bytes);
}

/* A pipe's size is known only at its end. */
static bool read_all(FILE *file, const char *path, size_t limit_bytes, Text *text, Error *error) {
  struct stat status;
  if (fstat(fileno(file), &status) == 0 && (size_t)status.st_size > limit_bytes)
    return file_refuse_size(path, limit_bytes, error);
  char chunk[16 * 1024];
  for (size_t count; !text->failed && (count = fread(chunk, 1, sizeof chunk, file)) > 0;) {
    if (count > limit_bytes - text->count) return file_refuse_size(path, limit_bytes, error);
    text_add_bytes(text, chunk, count);
  }
  return !ferror(file) || fail_file("read", path, error);
}

char *file_read(const char *path, size_t limit_bytes, size_t *length, Error *error) {
  if (!claims_check_read(path, error)) return NULL;
  FILE *file = fopen(path, "rbe");
  if (file == NULL) {
    file_error("open", path, error);
    return NULL;
  }
  Text text = {0};
  bool ok = read_all(file, path, limit_bytes, &text, error);
  fclose(file);
  *length = text.count;
  if (ok) return text_finish(&text, error);
  memory_free(text.items);
  return NULL;
}

bool file_replace(const char *path, const void *bytes, size_t length, Error *error) {
  return file_replace_parts(path, &(FilePart){bytes, length}, 1, error);
}

bool file_replace_parts(const char *path, const FilePart *parts, size_t count, Error *error) {
  Output output;
  if (!output_open(&output, path, error)) return false;
  for (const FilePart *part = parts; part < parts + count && !ferror(output.file); part++)
    if (part->length > 0) fwrite(part->bytes, 1, part->length, output.file);
  return output_commit(&output, error);
}

static const char *separator_after(const char *folder) {
  size_t length = strlen(folder);
  return length == 0 || folder[length - 1] == '/' ? "" : "/";
}

char *file_join(const char *folder, const char *name, Error *error) {
  Text path = {0};
  text_add(&path, "%s%s%s", folder, separator_after(folder), name);
  return text_finish(&path, error);
}

Path file_path(const char *folder, const char *name) {
  Path path;
  snprintf(path.text, sizeof path.text, "%s%s%s", folder, separator_after(folder), name);
  return path;
}

bool file_replace_text(const char *path, Text *text, Error *error) {
  size_t length = text->count;
  char *contents = text_finish(text, error);
  bool ok = contents != NULL && file_replace(path, contents, length, error);
  memory_free(contents);
  return ok;
}

static bool make_folders(const char *path, mode_t mode, Error *error) {
  size_t length = strlen(path);
  char *prefix = memory_allocate(length + 1, 1, error);
  bool ok = prefix != NULL;
  for (size_t end = 1; ok && end <= length; end++) {
    prefix[end - 1] = path[end - 1];
    if (end == length || path[end] == '/')
      ok = mkdir(prefix, mode) == 0 || errno == EEXIST ||
           fail_file("make the folder", prefix, error);
  }
  memory_free(prefix);
  return ok;
}

bool file_make_folders(const char *path, Error *error) { return make_folders(path, 0777, error); }

bool file_make_private_folders(const char *path, Error *error) {
  return make_folders(path, 0700, error) &&
         (chmod(path, 0700) == 0 || fail_file("keep other users out of", path, error));
}

char *file_in_state_folder(const char *name, Error *error) {
  const char *base = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
  bool has_base = base != NULL && base[0] == '/';
  if (!has_base && (home == NULL || home[0] == '\0'))
    return error_set(error, HANSA_USAGE_ERROR, "there is no home folder"), NULL;
  Text path = {0};
  text_add(&path, "%s%s/hansa/%s", has_base ? base : home, has_base ? "" : "/.local/state", name);
  return text_finish(&path, error);
}

bool file_is_same(const char *first, const char *second) {
  struct stat a, b;
  return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

typedef struct {
  void *bytes;
  size_t length;
} Mapping;

static void unmap(void *mapping) {
  munmap(((Mapping *)mapping)->bytes, ((Mapping *)mapping)->length);
}

void *file_map_temporary(size_t byte_count, Arena *arena, Error *error) {
  const char *chosen = getenv("TMPDIR"), *folder = chosen != NULL ? chosen : "/tmp";
  Mapping *mapping = arena_allocate(arena, 1, sizeof *mapping, error);
  char *path = mapping != NULL ? file_join(folder, "hansa-XXXXXX", error) : NULL;
  if (path == NULL) return NULL;
  int file = mkostemp(path, O_CLOEXEC);
  *mapping = (Mapping){MAP_FAILED, byte_count + 1};
  /* Claiming the space now makes a full disk an error, and not a signal later. */
  if (file >= 0 && unlink(path) == 0 &&
      (errno = posix_fallocate(file, 0, (off_t)mapping->length)) == 0)
    mapping->bytes = mmap(NULL, mapping->length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (mapping->bytes == MAP_FAILED) {
    file_error("make room in", folder, error);
    error_set_hint(error, "set TMPDIR to a folder with %zu MB free", byte_count / 1000000 + 1);
  }
  if (file >= 0) close(file);
  memory_free(path);
  return mapping->bytes != MAP_FAILED && arena_adopt(arena, unmap, mapping, error) ? mapping->bytes
                                                                                   : NULL;
}

bool file_has_suffix(const char *path, const char *suffix) {
  const char *own = strrchr(path, '.');
  return own != NULL && strcasecmp(own, suffix) == 0;
}

const char *file_stem(const char *path, size_t *length) {
  const char *end = path + strlen(path);
  while (end > path && end[-1] == '/') end--;
  const char *slash = memrchr(path, '/', (size_t)(end - path)),
             *name = slash != NULL ? slash + 1 : path;
  if (end - name > 3 && strncasecmp(end - 3, ".gz", 3) == 0) end -= 3;
  const char *dot = memrchr(name, '.', (size_t)(end - name));
  *length = (size_t)((dot != NULL && dot > name ? dot : end) - name);
  return name;
}

bool file_is_regular(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

Path file_folder(const char *path) {
  Path folder = file_path("", path);
  char *slash = strrchr(folder.text, '/');
  *(slash != NULL ? slash + 1 : folder.text) = '\0';
  return folder;
}
