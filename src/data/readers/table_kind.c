#include "data/readers/table_kind.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "data/readers/stream.h"

/* The bytes are followed by a NUL. */
typedef struct {
  char bytes[256];
  size_t length;
} Start;

typedef struct {
  size_t offset;
  const char *bytes;
} Magic;

static const struct {
  const char *name, *suffixes[2];
  Magic magics[2];
} kinds[TABLE_KIND_COUNT] = {
    [TABLE_DELIMITED] = {.name = "delimited text"},
    [TABLE_WORKBOOK] = {"a workbook", {".xlsx", ".xlsm"}, {{0, "PK\3\4"}}},
    [TABLE_JSON] = {.name = "a JSON file"},
    [TABLE_STATA] = {"a Stata file", {".dta"}, {{0, "<stata_dta>"}}},
    [TABLE_SPSS] = {"an SPSS file", {".sav", ".zsav"}, {{0, "$FL2@"}, {0, "$FL3@"}}},
    [TABLE_SPSS_PORTABLE] = {"an SPSS portable file", {".por"}, {{40, "ASCII SPSS PORT FILE"}}},
    [TABLE_SAS] = {"a SAS file", {".sas7bdat"}, {{12, "\xC2\xEA\x81\x60"}}},
    [TABLE_SAS_TRANSPORT] = {"a SAS transport file", {".xpt"}, {{0, "HEADER RECORD*******LIB"}}}};

const char *table_kind_name(TableKind kind) { return kinds[kind].name; }

static bool has_magic(const Start *start, Magic magic) {
  return magic.bytes != NULL && start->length >= magic.offset + strlen(magic.bytes) &&
         memcmp(start->bytes + magic.offset, magic.bytes, strlen(magic.bytes)) == 0;
}

/* Passes over a ".gz". */
static bool has_suffix(const char *path, const char *suffix) {
  size_t length;
  const char *end = file_stem(path, &length);
  end += length;
  return suffix != NULL && strncasecmp(end, suffix, strlen(suffix)) == 0 &&
         (end[strlen(suffix)] == '\0' || strcasecmp(end + strlen(suffix), ".gz") == 0);
}

static bool refuse_foreign(const char *path, const Start *start, Error *error) {
  static const char in_python[] = "read it with Hansa's Python package, or save it as CSV";
  static const char as_table[] =
      "open it with pyarrow, and give the table to Hansa's Python package";
  static const char unpack[] = "unpack it first; only gzip is read as it is";
  static const struct {
    Magic magic;
    const char *suffix, *what, *cure;
  } foreign[] = {
      {{0, "\xD0\xCF\x11\xE0"}, ".xls", "a workbook in Excel's older format", "save it as .xlsx"},
      {{0, "\xD0\xCF\x11\xE0"},
       NULL,
       "a workbook that has a password, or one in Excel's older format",
       "save it as .xlsx, with no password"},
      {{8, "ENCRYPTEDSAV"}, NULL, "an SPSS file that has a password", "save it with no password"},
      {{12, "\xC2\xEA\x81\x63"},
       NULL,
       "a SAS catalogue, which holds labels and no rows",
       "name the .sas7bdat file, and keep the catalogue beside it"},
      {{0, "**COMPRESSED** "},
       NULL,
       "a SAS file that PROC CPORT wrote",
       "save it as .sas7bdat, or with the XPORT engine"},
      {{0, "PAR1\x15"}, NULL, "a Parquet file", in_python},
      {{0, "PAR1"}, ".parquet", "a Parquet file", in_python},
      {{0, "ARROW1"}, ".arrow", "an Arrow file", as_table},
      {{0, "ARROW1"}, ".feather", "an Arrow file", as_table},
      {{0, "\x89HDF"},
       NULL,
       "an HDF5 file",
       "save its arrays as x.npy, y.npy and client.npy in a folder"},
      {{0, "\x93NUMPY"}, NULL, "one NumPy array", "name the folder that holds x.npy and y.npy"},
      {{0, "\3757zXZ"}, NULL, "compressed with xz", "unpack it with `xz --decompress`"},
      {{0, "]"}, ".lzma", "compressed with LZMA", "unpack it with `xz --decompress`"},
      {{4, "1AY&SY"}, NULL, "compressed with bzip2", unpack},
      {{0, "\x28\xB5\x2F\xFD"}, NULL, "compressed with Zstandard", unpack}};
  for (size_t i = 0; i < COUNT_OF(foreign); i++) {
    if (!has_magic(start, foreign[i].magic) ||
        (foreign[i].suffix != NULL && !file_has_suffix(path, foreign[i].suffix)))
      continue;
    error_set(error, HANSA_DATA_ERROR, "'%s' is %s", path, foreign[i].what);
    return fail_hint(error, "%s", foreign[i].cure);
  }
  return true;
}

/* Before Stata 13, a file starts with its version, its byte order and a 1. */
static bool is_older_stata(const Start *start) {
  const unsigned char *bytes = (const unsigned char *)start->bytes;
  return start->length > 3 && bytes[0] >= 102 && bytes[0] <= 115 && bytes[1] <= 2 && bytes[2] == 1;
}

static const char *skip_spaces(const char *at) { return at + strspn(at, " \t\r\n"); }

static bool starts_json_record(const Start *start) {
  const char *at = skip_spaces(start->bytes + (has_magic(start, (Magic){0, "\ufeff"}) ? 3 : 0));
  if (*at == '[') at = skip_spaces(at + 1);
  return *at == '{' && *skip_spaces(at + 1) == '"';
}

static TableKind recognise(const char *path, const Start *start) {
  if (has_suffix(path, ".jsonl") || has_suffix(path, ".ndjson") || has_suffix(path, ".json") ||
      starts_json_record(start))
    return TABLE_JSON;
  if (is_older_stata(start)) return TABLE_STATA;
  for (TableKind kind = 0; kind < TABLE_KIND_COUNT; kind++)
    if (has_magic(start, kinds[kind].magics[0]) || has_magic(start, kinds[kind].magics[1]))
      return kind;
  /* What is not text is best explained by the reader that its name asks for. */
  bool is_text = strlen(start->bytes) == start->length && !has_suffix(path, ".por");
  for (TableKind kind = 0; kind < TABLE_KIND_COUNT && !is_text; kind++)
    if (has_suffix(path, kinds[kind].suffixes[0]) || has_suffix(path, kinds[kind].suffixes[1]))
      return kind;
  return TABLE_DELIMITED;
}

bool table_kind_of(const char *path, const Value *piped, TableKind *kind, Error *error) {
  *kind = TABLE_DELIMITED;
  if (piped == NULL && !file_is_regular(path)) return true;
  Start start = {0};
  Stream stream;
  bool ok = (piped != NULL ? stream_of_tensor(&stream, piped, path, error)
                           : stream_open(&stream, path, error)) &&
            stream_read(&stream, start.bytes, sizeof start.bytes - 1, &start.length, error) &&
            refuse_foreign(path, &start, error);
  stream_close(&stream);
  if (ok) *kind = recognise(path, &start);
  return ok;
}

bool table_kind_find_catalogue(TableKind kind, const char *path, Path *catalogue) {
  if (kind != TABLE_SAS && kind != TABLE_SAS_TRANSPORT) return false;
  size_t length;
  const char *stem = file_stem(path, &length);
  int folder = (int)(stem - path);
  snprintf(catalogue->text, sizeof catalogue->text, "%.*s.sas7bcat", folder + (int)length, path);
  if (file_is_regular(catalogue->text)) return true;
  snprintf(catalogue->text, sizeof catalogue->text, "%.*sformats.sas7bcat", folder, path);
  return file_is_regular(catalogue->text);
}
