#include "privacy/ledger.h"

#include <fcntl.h>
#include <libgen.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"

enum { LEDGER_VERSION = 1 };

static bool commit(Ledger *ledger, Error *error) {
  return (fflush(ledger->file) == 0 && !ferror(ledger->file) && fsync(fileno(ledger->file)) == 0) ||
         fail_file("write", ledger->path, error);
}

static bool read_charge(char *line, Charge *charge, double *delta) {
  double numbers[5];
  for (size_t i = 0; i < COUNT_OF(numbers); i++) {
    char *end = NULL;
    numbers[i] = strtod(line, &end);
    if (end == line || !(numbers[i] >= 0 && numbers[i] < 1e15) ||
        *end != (i + 1 < COUNT_OF(numbers) ? ',' : '\n'))
      return false;
    line = end + 1;
  }
  *charge = (Charge){numbers[0], numbers[1], numbers[2] != 0, numbers[3]};
  *delta += numbers[4];
  return charge->rate <= 1 && charge->count == floor(charge->count);
}

/* A last line with no end was never committed, so its release was never made. */
static bool read_lines(Ledger *ledger, const char *header, off_t *whole, Error *error) {
  char line[256];
  for (size_t number = 1; fgets(line, sizeof line, ledger->file) != NULL &&
                          (strchr(line, '\n') != NULL || !feof(ledger->file));
       number++) {
    Charge charge;
    if (number == 1 ? strcmp(line, header) != 0 : !read_charge(line, &charge, &ledger->delta)) {
      error_set(error, HANSA_DATA_ERROR,
                number == 1 ? "line %zu of '%s' is not that of a ledger for this unit and sampling"
                            : "line %zu of '%s' is damaged",
                number, ledger->path);
      return fail_hint(error, "restore it, or use another; an epsilon cannot be stated without it");
    }
    if (number > 1 && !charges_add(&ledger->charges, charge, error)) return false;
    *whole = ftello(ledger->file);
  }
  return !ferror(ledger->file) || fail_file("read", ledger->path, error);
}

/* A new file's name must reach the disk too. */
static bool commit_name(const char *path, Error *error) {
  char *copy = memory_copy_text(path, strlen(path), error);
  if (copy == NULL) return false;
  int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  bool ok = (folder >= 0 && fsync(folder) == 0) || fail_file("write", path, error);
  if (folder >= 0) close(folder);
  memory_free(copy);
  return ok;
}

typedef char Header[200];

static void write_header(const char *neighbours, Header header) {
  snprintf(header, sizeof(Header),
           "# Hansa ledger %d, %s: multiplier,rate,fixed size,count,delta\n", LEDGER_VERSION,
           neighbours);
}

bool ledger_read(Ledger *ledger, const char *path, const char *neighbours, Error *error) {
  Header header;
  write_header(neighbours, header);
  *ledger = (Ledger){.file = fopen(path, "re"), .path = path};
  return (ledger->file != NULL || fail_file("open", path, error)) &&
         read_lines(ledger, header, &(off_t){0}, error);
}

bool ledger_open(Ledger *ledger, const char *path, const char *neighbours, Error *error) {
  Header header;
  write_header(neighbours, header);
  *ledger = (Ledger){.file = fopen(path, "a+e"), .path = path};
  if (ledger->file == NULL) return fail_file("open", path, error);
  if (flock(fileno(ledger->file), LOCK_EX | LOCK_NB) != 0) return fail_file("lock", path, error);
  off_t whole = 0;
  if (!read_lines(ledger, header, &whole, error)) return false;
  if (whole == 0 && ftello(ledger->file) > 0)
    return fail(error, HANSA_DATA_ERROR, "'%s' is not a ledger", path);
  if (ftruncate(fileno(ledger->file), whole) != 0 || fseeko(ledger->file, 0, SEEK_END) != 0)
    return fail_file("write", path, error);
  return whole > 0 ||
         (fputs(header, ledger->file) >= 0 && commit(ledger, error) && commit_name(path, error));
}

bool ledger_charge(Ledger *ledger, Charge charge, double delta, Error *error) {
  ledger->delta += delta;
  if (ledger->file != NULL)
    fprintf(ledger->file, "%.17g,%.17g,%d,%.17g,%.17g\n", charge.multiplier, charge.rate,
            charge.fixed_size, charge.count, delta);
  return (ledger->file == NULL || commit(ledger, error)) &&
         charges_add(&ledger->charges, charge, error);
}

void ledger_close(Ledger *ledger) {
  if (ledger->file != NULL) fclose(ledger->file);
  memory_free(ledger->charges.items);
}
