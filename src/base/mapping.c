#include "base/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/claims.h"
#include "base/file.h"

/* Data up to this size is mapped whole at once, which spares the first rounds a fault a page. */
enum { MAX_EAGER_BYTES = 1 << 30 };

/* The handler can take no lock, so it reads only the atomic members. */
typedef struct {
  char *_Atomic bytes; /* NULL if the place is free */
  atomic_size_t length;
  atomic_bool has_faulted;
  MappedUse use;
  const char *path;
  int file;
  struct timespec modified;
} Mapping;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Mapping mappings[MAX_MAPPINGS];
static atomic_size_t place_count; /* none from here on is taken */
static struct sigaction earlier_action;
static atomic_bool has_passed_on;

/* ---- The signal ---- */

static bool fill_with_zeros(const char *address) {
  for (Mapping *mapping = mappings; mapping < mappings + place_count; mapping++) {
    char *bytes = mapping->bytes;
    if (bytes == NULL || (uintptr_t)address - (uintptr_t)bytes >= mapping->length) continue;
    mapping->has_faulted = true;
    /* NOLINTNEXTLINE(bugprone-signal-handler): on Linux it is a bare system call. */
    return mmap(bytes, mapping->length, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                0) == bytes;
  }
  return false;
}

/* A fault comes again on return, and then goes to the earlier handler. That one may hand it back,
 * if it came after this one at some time. */
static void handle_bus_error(int number, siginfo_t *info, void *context) {
  (void)context;
  int cause = errno;
  bool is_fault = info->si_code > 0;
  if (!is_fault || !fill_with_zeros(info->si_addr)) {
    static const struct sigaction fatal = {.sa_handler = SIG_DFL};
    sigaction(number, atomic_exchange(&has_passed_on, true) ? &fatal : &earlier_action, NULL);
    if (!is_fault) raise(number);
  }
  errno = cause;
}

static bool handler_is_ours(void) {
  struct sigaction now;
  return sigaction(SIGBUS, NULL, &now) == 0 && now.sa_sigaction == handle_bus_error;
}

void mappings_guard(void) {
  static const struct sigaction ours = {.sa_sigaction = handle_bus_error,
                                        .sa_flags = SA_SIGINFO | SA_ONSTACK};
  if (place_count == 0 || handler_is_ours()) return;
  pthread_mutex_lock(&lock);
  if (place_count > 0 && !handler_is_ours()) {
    sigaction(SIGBUS, &ours, &earlier_action);
    has_passed_on = false;
  }
  pthread_mutex_unlock(&lock);
}

/* ---- The table ---- */

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }

/* A child must not inherit the lock from a thread that it does not have. */
static void prepare_for_forks(void) { pthread_atfork(take_lock, drop_lock, drop_lock); }

static void unmap(void *state) {
  Mapping *mapping = state;
  take_lock();
  munmap(atomic_exchange(&mapping->bytes, NULL), mapping->length);
  close(mapping->file);
  while (place_count > 0 && mappings[place_count - 1].bytes == NULL) place_count--;
  if (place_count == 0 && handler_is_ours()) sigaction(SIGBUS, &earlier_action, NULL);
  drop_lock();
}

/* NULL if the table is full. */
static Mapping *enter(const Mapping *wanted) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, prepare_for_forks);
  take_lock();
  size_t place = 0;
  while (place < MAX_MAPPINGS && mappings[place].bytes != NULL) place++;
  Mapping *mapping = place < MAX_MAPPINGS ? &mappings[place] : NULL;
  if (mapping != NULL) {
    mapping->use = wanted->use;
    mapping->path = wanted->path;
    mapping->file = wanted->file;
    mapping->modified = wanted->modified;
    mapping->length = wanted->length;
    mapping->has_faulted = false;
    mapping->bytes = wanted->bytes;
    if (place == place_count) place_count++;
  }
  drop_lock();
  return mapping;
}

static bool measure(Mapping *wanted, size_t limit_bytes, Error *error) {
  struct stat status;
  if (fstat(wanted->file, &status) != 0 || !S_ISREG(status.st_mode)) {
    error_set(error, HANSA_DATA_ERROR, "cannot map '%s': it is not a regular file", wanted->path);
    return fail_hint(error, "name a file, and not a folder, a pipe or a device");
  }
  wanted->length = (size_t)status.st_size;
  wanted->modified = status.st_mtim;
  return wanted->length <= limit_bytes || file_refuse_size(wanted->path, limit_bytes, error);
}

static Mapping *map(Mapping *wanted, Error *error) {
  bool is_eager = wanted->use == MAPPED_DATA && wanted->length <= MAX_EAGER_BYTES;
  wanted->bytes = mmap(NULL, wanted->length, PROT_READ, MAP_PRIVATE | (is_eager ? MAP_POPULATE : 0),
                       wanted->file, 0);
  if (wanted->bytes == MAP_FAILED) return file_error("map", wanted->path, error), NULL;
  Mapping *mapping = enter(wanted);
  if (mapping != NULL) return mapping;
  munmap(wanted->bytes, wanted->length);
  error_set(error, HANSA_LIMIT_ERROR, "cannot map '%s': the limit is %d files at once",
            wanted->path, MAX_MAPPINGS);
  error_set_hint(error, "release programs that are no longer needed");
  return NULL;
}

const char *mapping_create(const char *path, MappedUse use, size_t limit_bytes, Arena *arena,
                           size_t *length, Error *error) {
  Mapping wanted = {.use = use, .path = arena_copy_text(arena, path, strlen(path), error)};
  if (wanted.path == NULL || !claims_check_read(path, error)) return NULL;
  if ((wanted.file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0)
    return file_error("open", path, error), NULL;
  bool ok = measure(&wanted, limit_bytes, error);
  *length = wanted.length;
  Mapping *mapping = ok && *length > 0 ? map(&wanted, error) : NULL;
  if (mapping == NULL) {
    close(wanted.file);
    return ok && *length == 0 ? "" : NULL;
  }
  mappings_guard();
  return arena_adopt(arena, unmap, mapping, error) ? wanted.bytes : NULL;
}

void mapping_evict(const char *bytes, size_t length) {
  size_t into_page = (uintptr_t)bytes % (size_t)sysconf(_SC_PAGESIZE);
  if (length > 0) madvise((void *)(bytes - into_page), into_page + length, MADV_DONTNEED);
}

/* ---- Checking ---- */

/* A cut inside a page raises no signal, and nor does writing the file again. NULL if it is whole.
 */
static const char *find_change(const Mapping *mapping) {
  struct stat now;
  bool is_known = fstat(mapping->file, &now) == 0;
  if (is_known && (size_t)now.st_size < mapping->length) return "was cut short";
  if (is_known && (now.st_mtim.tv_sec != mapping->modified.tv_sec ||
                   now.st_mtim.tv_nsec != mapping->modified.tv_nsec))
    return "was cut short or written to";
  return mapping->has_faulted ? "was cut short or became unreadable" : NULL;
}

bool mappings_check(MappingUser *uses, const void *state, Error *error) {
  if (place_count == 0) return true;
  bool ok = true;
  take_lock();
  for (const Mapping *mapping = mappings; ok && mapping < mappings + place_count; mapping++) {
    if (mapping->bytes == NULL || (mapping->use == MAPPED_WEIGHTS && uses == NULL)) continue;
    const char *change = find_change(mapping);
    if (change == NULL ||
        (mapping->use == MAPPED_WEIGHTS && !uses(state, mapping->bytes, mapping->length)))
      continue;
    error_set(error, HANSA_DATA_ERROR, "'%s' %s while it was in use", mapping->path, change);
    ok = fail_hint(error, "restore it and start again; to change a file that is in use, write a "
                          "new one and rename that over it");
  }
  drop_lock();
  return ok;
}
