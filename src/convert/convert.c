#include "convert/convert.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "convert/readers.h"
#include "data/readers/stream.h"

static bool is_gzipped(int file) {
  unsigned char start[2];
  return pread(file, start, sizeof start, 0) == sizeof start && start[0] == 0x1f &&
         start[1] == 0x8b;
}

static bool unpack(const Conversion *packed, Conversion *unpacked, Error *error) {
  char bytes[64 * 1024];
  Stream stream;
  bool ok = stream_adopt(&stream, dup(packed->file), packed->path, error);
  unpacked->file_bytes = 0;
  for (size_t count = sizeof bytes; ok && count == sizeof bytes; unpacked->file_bytes += count)
    ok = stream_read(&stream, bytes, sizeof bytes, &count, error) &&
         (write(unpacked->file, bytes, count) == (ssize_t)count ||
          fail_file("unpack", packed->path, error));
  stream_close(&stream);
  return ok;
}

static bool read_table(const Conversion *conversion, Output *output, Error *error) {
  if (conversion->kind == TABLE_JSON) return read_json_records(conversion, output, error);
  TableReader *read = conversion->kind == TABLE_WORKBOOK ? read_workbook : read_variables;
  if (!is_gzipped(conversion->file)) return read(conversion, output, error);
  /* These formats are not read from start to end. */
  Conversion unpacked = *conversion;
  if ((unpacked.file = memfd_create("table", 0)) < 0)
    return fail_file("unpack", conversion->path, error);
  bool ok = unpack(conversion, &unpacked, error) && read(&unpacked, output, error);
  close(unpacked.file);
  return ok;
}

bool convert(const Conversion *conversion, FILE *messages, Error *error) {
  Output output = {conversion, messages, .room = unpacked_limit(conversion->file_bytes)};
  bool ok = read_table(conversion, &output, error);
  output_finish(&output, ok ? NULL : error);
  return ok;
}
