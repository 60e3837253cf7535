#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/process.h"

enum { MAX_LINKS = 40, MAX_ACL_BYTES = 4096, LONGEST_PARTIAL_STEM = 200 };

static bool is_in_proc(const char *path) {
  struct statfs system;
  return statfs(file_path(file_folder(path).text, ".").text, &system) == 0 &&
         system.f_type == PROC_SUPER_MAGIC;
}

Path output_target(const char *path) {
  Path target = file_path("", path), link;
  for (int i = 0; i < MAX_LINKS; i++) {
    ssize_t length = readlink(target.text, link.text, PATH_MAX);
    if (length < 0 || is_in_proc(target.text)) break;
    link.text[length] = '\0';
    target = link.text[0] == '/' ? link : file_path(file_folder(target.text).text, link.text);
  }
  return target;
}

/* One of this process's own streams is shared, so that it keeps its place, as after `>> log`. */
static int open_directly(const char *target, const struct stat *wanted) {
  int own =
      is_in_proc(target) ? (int)strtol(target + strlen(file_folder(target).text), NULL, 10) : -1;
  struct stat found;
  if (own > 0 && fstat(own, &found) == 0 && found.st_dev == wanted->st_dev &&
      found.st_ino == wanted->st_ino)
    return fcntl(own, F_DUPFD_CLOEXEC, 0);
  return open(target, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
}

/* Where the group cannot be kept, the new one gets no more than everybody had. A file system with
 * no modes refuses all of this, which does no harm. */
static void copy_access(int file, const char *target, const struct stat *old) {
  static const char acl_name[] = "system.posix_acl_access";
  mode_t mode = old->st_mode & ACCESSPERMS;
  if (fchown(file, old->st_uid, old->st_gid) != 0 && fchown(file, (uid_t)-1, old->st_gid) != 0)
    mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
  char acl[MAX_ACL_BYTES];
  ssize_t length = getxattr(target, acl_name, acl, sizeof acl);
  if (length > 0)
    fsetxattr(file, acl_name, acl, (size_t)length, 0);
  else
    fremovexattr(file, acl_name);
  fchmod(file, mode);
}

/* `old` is NULL for a new file. The name is TARGET.NUMBER.partial, cut to fit a folder's entry. */
static int open_partial(Output *output, const struct stat *old) {
  static atomic_uint opened;
  const char *target = output->target.text;
  int file, kept = (int)strlen(file_folder(target).text) + LONGEST_PARTIAL_STEM;
  do {
    snprintf(output->partial.text, sizeof output->partial.text, "%.*s.%ld%u.partial", kept, target,
             (long)getpid(), opened++);
    file = open(output->partial.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                old != NULL || output->is_secret ? 0600 : 0666);
  } while (file < 0 && errno == EEXIST);
  if (file < 0) output->partial.text[0] = '\0';
  if (file >= 0 && old != NULL && !output->is_secret) copy_access(file, target, old);
  return file;
}

static bool open_output(Output *output, const char *path, bool is_secret, Error *error) {
  process_fill_standard_streams();
  *output = (Output){.path = path, .target = output_target(path), .is_secret = is_secret};
  const char *target = output->target.text;
  struct stat old;
  /* The path itself is asked, so that the system's own rules on following links apply. */
  bool exists = stat(path, &old) == 0;
  if (!exists && errno != ENOENT) return fail_file("write", path, error);
  int file = exists && (!S_ISREG(old.st_mode) || is_in_proc(target))
                 ? open_directly(target, &old)
                 : open_partial(output, exists ? &old : NULL);
  if (file >= 0 && (output->file = fdopen(file, "w")) != NULL) return true;
  file_error("write", path, error);
  if (file >= 0) close(file);
  output_discard(output);
  return false;
}

bool output_open(Output *output, const char *path, Error *error) {
  return open_output(output, path, false, error);
}

bool output_secret(const char *path, const char *text, Error *error) {
  Output output;
  if (!open_output(&output, path, true, error)) return false;
  fputs(text, output.file);
  return output_commit(&output, error);
}

bool output_reveal(Output *output, Error *error) {
  if (output->partial.text[0] != '\0' && rename(output->partial.text, output->target.text) != 0)
    return fail_file("write", output->path, error);
  output->partial.text[0] = '\0';
  return true;
}

bool output_commit(Output *output, Error *error) {
  FILE *file = output->file;
  bool is_direct = output->partial.text[0] == '\0',
       ok = fflush(file) == 0 && !ferror(file) && (is_direct || fsync(fileno(file)) == 0);
  output->file = NULL;
  if (fclose(file) == 0 && ok &&
      (is_direct || rename(output->partial.text, output->target.text) == 0))
    return true;
  file_error("write", output->path, error);
  output_discard(output);
  return false;
}

void output_discard(Output *output) {
  if (output->file != NULL) fclose(output->file);
  output->file = NULL;
  if (output->partial.text[0] != '\0') unlink(output->partial.text);
}
