#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "convert/convert.h"
#include "convert/output.h"
#include "data/readers/conversion.h"
#include "data/readers/stream.h"

/* Each is many times what a sound file needs. docs/limits.md has them. */
enum {
  LEAST_SECONDS = 10,
  BYTES_PER_SECOND = 100 * 1000,
  MARKUP_SLOWNESS = 10,
  LEAST_MEMORY_BYTES = 1024 * 1024 * 1024,
  MEMORY_PER_BYTE = 16
};

static void lower_limit(int resource, uint64_t most) {
  struct rlimit limit;
  if (getrlimit(resource, &limit) == 0 && most < limit.rlim_cur)
    setrlimit(resource, &(struct rlimit){most, most});
}

static void limit_self(const Conversion *conversion) {
  /* A crash must not leave the table's rows in a core file. */
  lower_limit(RLIMIT_CORE, 0);
  bool is_markup = conversion->kind == TABLE_WORKBOOK || conversion->kind == TABLE_JSON;
  uint64_t seconds = LEAST_SECONDS + conversion->file_bytes / BYTES_PER_SECOND;
  lower_limit(RLIMIT_CPU, is_markup ? MARKUP_SLOWNESS * seconds : seconds);
#ifndef HANSA_SANITIZED /* a sanitizer reserves terabytes of addresses */
  uint64_t per_byte = conversion->kind == TABLE_WORKBOOK ? MAX_UNPACKED_RATIO : MEMORY_PER_BYTE;
  lower_limit(RLIMIT_AS, LEAST_MEMORY_BYTES + conversion->file_bytes * per_byte);
#endif
}

static const char *or_null(const char *argument) { return *argument != '\0' ? argument : NULL; }

int main(int count, char **arguments) {
  struct stat status;
  if (count < ARGUMENT_WISHES || fstat(STDIN_FILENO, &status) != 0) {
    fputs(CONVERTER_NAME " is a part of hansa, which runs it to read some tables\n", stderr);
    return EXIT_FAILURE;
  }
  Conversion conversion = {
      .kind = (TableKind)(strtoul(arguments[ARGUMENT_KIND], NULL, 10) % TABLE_KIND_COUNT),
      .path = arguments[ARGUMENT_PATH],
      .file = STDIN_FILENO,
      .file_bytes = (uint64_t)status.st_size,
      .sheet = or_null(arguments[ARGUMENT_SHEET]),
      .encoding = or_null(arguments[ARGUMENT_ENCODING]),
      .known_name = or_null(arguments[ARGUMENT_KNOWN_NAME]),
      .no_header = *arguments[ARGUMENT_NO_HEADER] != '\0',
      .has_skip_lines = *arguments[ARGUMENT_SKIP_LINES] != '\0',
      .has_decimal_comma = *arguments[ARGUMENT_DECIMAL_COMMA] != '\0',
      .skip_lines = (uint32_t)strtoul(arguments[ARGUMENT_SKIP_LINES], NULL, 10),
      .wishes = {(const char *const *)arguments + ARGUMENT_WISHES,
                 (size_t)count - ARGUMENT_WISHES}};
  Error error = {0};
  if (strcmp(arguments[ARGUMENT_VERSION], HANSA_VERSION) != 0) {
    error_set(&error, HANSA_SYSTEM_ERROR, "'%s' is from another release", arguments[0]);
    error_set_hint(&error, "install Hansa again");
    output_finish(&(Output){&conversion, .messages = stdout}, &error);
    return EXIT_FAILURE;
  }
  limit_self(&conversion);
  static char buffer[64 * 1024];
  setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
  return convert(&conversion, stdout, &error) ? EXIT_SUCCESS : EXIT_FAILURE;
}
