/* Targets for the tables that the converter reads. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <zip.h>

#include "convert/convert.h"
#include "fuzz.h"

/* In this process, where libFuzzer sees the paths that it takes. Starting the converter is slow, so
 * only some inputs also go the whole way. */
static bool convert_here(TableKind kind, const char *path, size_t choice, size_t length) {
  Conversion conversion = {.kind = kind,
                           .path = path,
                           .file = open(path, O_RDONLY),
                           .file_bytes = length,
                           .sheet = choice == 1 ? "2" : NULL,
                           .known_name = "y",
                           .no_header = choice == 2,
                           .has_skip_lines = choice == 3,
                           .has_decimal_comma = choice == 3};
  if (conversion.file < 0) return false;
  FILE *messages = fopen("/dev/null", "w");
  expect(messages != NULL, "there is somewhere to write");
  Error error = {0};
  bool accepted = convert(&conversion, messages, &error);
  fclose(messages);
  close(conversion.file);
  expect(accepted || (error.status != HANSA_OK && *error.message != '\0'), "a failure is named");
  error_render(&error, fuzz_error.message, sizeof fuzz_error.message);
  if (accepted && length % 64 == 0) run_job("data data=%s", path);
  return accepted;
}

bool fuzz_workbook(Input input) {
  write_file("table.xlsx", input);
  return convert_here(TABLE_WORKBOOK, "table.xlsx", 0, input.length);
}

/* A choice of flags, and the parts of a workbook. Few changes to an archive get past its sums. */
bool fuzz_sheet(Input input) {
  static const char *const names[] = {"xl/worksheets/sheet1.xml",
                                      "xl/worksheets/sheet2.xml",
                                      "xl/sharedStrings.xml",
                                      "xl/styles.xml",
                                      "xl/workbook.xml",
                                      "xl/_rels/workbook.xml.rels",
                                      "_rels/.rels"};
  size_t choice = next_choice(&input, 4), length = input.length;
  zip_t *zip = zip_open("table.xlsx", ZIP_CREATE | ZIP_TRUNCATE, NULL);
  expect(zip != NULL, "the archive is made");
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    Input part = next_part(&input);
    if (part.length == 0) continue;
    zip_int64_t index =
        zip_file_add(zip, names[i], zip_source_buffer(zip, part.bytes, part.length, 0), 0);
    expect(index >= 0, "a part is added");
    zip_set_file_compression(zip, (zip_uint64_t)index, ZIP_CM_STORE, 0);
  }
  expect(zip_close(zip) == 0, "the archive is written");
  return convert_here(TABLE_WORKBOOK, "table.xlsx", choice, length);
}

bool fuzz_records(Input input) {
  write_file("table.jsonl", input);
  return convert_here(TABLE_JSON, "table.jsonl", 0, input.length);
}

/* ReadStat itself has faults, so these go through the converter's own process, as any user's file
 * does. Hansa must outlive it. campaign.py reads its reports, to see whose the faults were. */
static bool read_apart(const char *path, Input input) {
  setenv("ASAN_OPTIONS", "log_path=converter:detect_leaks=0:allocator_may_return_null=1", true);
  setenv("UBSAN_OPTIONS", "log_path=converter:print_stacktrace=1", true);
  write_file(path, input);
  return run_job("data data=%s", path);
}

bool fuzz_stata(Input input) { return read_apart("table.dta", input); }
bool fuzz_spss(Input input) { return read_apart("table.sav", input); }

/* A data set or a transport file, and a catalogue. */
bool fuzz_sas(Input input) {
  Input table = next_part(&input);
  write_file("table.sas7bcat", input);
  return read_apart("table.sas7bdat", table);
}
