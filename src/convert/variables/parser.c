#include "convert/variables/parser.h"

#include <errno.h>
#include <math.h>
#include <strings.h>
#include <unistd.h>

#include "base/list.h"
#include "convert/variables/sas.h"
#include "data/readers/stream.h"

static int on_open(const char *path, void *context) {
  (void)path;
  ((Parser *)context)->offset = 0;
  return 0;
}

static int on_close(void *context) {
  (void)context;
  return 0;
}

static readstat_off_t on_seek(readstat_off_t offset, readstat_io_flags_t whence, void *context) {
  Parser *parser = context;
  off_t from = whence == READSTAT_SEEK_SET   ? 0
               : whence == READSTAT_SEEK_CUR ? parser->offset
                                             : (off_t)parser->conversion->file_bytes;
  off_t to;
  if (__builtin_add_overflow(from, offset, &to) || to < 0) return -1;
  return parser->offset = to;
}

/* ReadStat refuses an SPSS file for the date in its header, whose month may not be in English. */
static void replace_date(Parser *parser) {
  enum { DATE_AT = 92 };
  static const char date[] = "01 Jan 7000:00:00";
  if (parser->conversion->kind == TABLE_SPSS && parser->buffer_offset == 0)
    memcpy(parser->buffer + DATE_AT, date, sizeof date - 1);
}

/* ReadStat reads as little as a byte at a time. */
static ssize_t on_read(void *bytes, size_t wanted, void *context) {
  Parser *parser = context;
  size_t done = 0;
  while (done < wanted) {
    off_t into = parser->offset - parser->buffer_offset;
    if (into < 0 || into >= parser->buffer_length) {
      parser->buffer_offset = parser->offset;
      parser->buffer_length =
          pread(parser->conversion->file, parser->buffer, sizeof parser->buffer, parser->offset);
      if (parser->buffer_length <= 0) break;
      replace_date(parser);
      into = 0;
    }
    size_t count = (size_t)(parser->buffer_length - into);
    if (count > wanted - done) count = wanted - done;
    memcpy((char *)bytes + done, parser->buffer + into, count);
    done += count;
    parser->offset += (off_t)count;
  }
  return (ssize_t)done;
}

static readstat_error_t on_update(long size, readstat_progress_handler handler, void *user,
                                  void *context) {
  (void)size, (void)handler, (void)user, (void)context;
  return READSTAT_OK;
}

static readstat_error_t parse(Parser *parser, readstat_callbacks_t handlers, void *context) {
  static readstat_error_t (*const parsers[TABLE_KIND_COUNT])(
      readstat_parser_t *, const char *, void *) = {[TABLE_STATA] = readstat_parse_dta,
                                                    [TABLE_SPSS] = readstat_parse_sav,
                                                    [TABLE_SPSS_PORTABLE] = readstat_parse_por,
                                                    [TABLE_SAS] = readstat_parse_sas7bdat,
                                                    [TABLE_SAS_TRANSPORT] = readstat_parse_xport};
  const Conversion *conversion = parser->conversion;
  readstat_parser_t *library = readstat_parser_init();
  if (library == NULL) return READSTAT_ERROR_MALLOC;
  library->handlers = handlers;
  readstat_set_open_handler(library, on_open);
  readstat_set_close_handler(library, on_close);
  readstat_set_seek_handler(library, on_seek);
  readstat_set_read_handler(library, on_read);
  readstat_set_update_handler(library, on_update);
  readstat_set_io_ctx(library, parser);
  readstat_set_handler_character_encoding(library, NULL);
  if (parser->has_unknown_encoding)
    readstat_set_file_character_encoding(library, conversion->encoding);
  readstat_error_t status =
      (parser->is_catalogue ? readstat_parse_sas7bcat
                            : parsers[conversion->kind])(library, conversion->path, context);
  readstat_parser_free(library);
  return status;
}

static bool hint_encoding(Error *error) {
  return fail_hint(error, "name its encoding, as in --encoding windows-1252");
}

bool parser_run(Parser *parser, readstat_callbacks_t handlers, void *context, Error *error) {
  const Conversion *conversion = parser->conversion;
  error->status = HANSA_OK;
  readstat_error_t status = parse(parser, handlers, context);
  if (status == READSTAT_ERROR_UNSUPPORTED_CHARSET && conversion->encoding != NULL) {
    parser->has_unknown_encoding = true;
    status = parse(parser, handlers, context);
  }
  /* ReadStat does not heed every handler that aborts. */
  if (error->status != HANSA_OK) return false;
  if (status == READSTAT_OK || status == READSTAT_ERROR_USER_ABORT) return true;
  refuse_damaged(conversion, error, "%s", readstat_error_message(status));
  return status == READSTAT_ERROR_UNSUPPORTED_CHARSET && hint_encoding(error);
}

/* iconv's name for what ReadStat says that the file states. NULL for those that a file states when
 * its writer did not know. */
static const char *stated_encoding(const char *name) {
  static const char *const names[][2] = {
      {"US-ASCII", NULL},        {"WINDOWS-1252", NULL},
      {"SHIFT-JIS", "CP932"},    {"DEC-KANJI", "CP932"},
      {"ISO-IR-58", "CP936"},    {"ISO-IR-149", "CP949"},
      {"MACROMAN", "MACINTOSH"}, {"MACICELAND", "MAC-IS"},
      {"MACUKRAINE", "MAC-UK"},  {"MACCENTRALEUROPE", "MAC-CENTRALEUROPE"}};
  for (size_t i = 0; name != NULL && i < COUNT_OF(names); i++)
    if (strcasecmp(name, names[i][0]) == 0) return names[i][1];
  return name;
}

/* Files that state no encoding mostly hold UTF-8 or what Windows writes in the West. --encoding may
 * be meant for another of the tables, so it does not spoil a file that is rightly UTF-8. */
static int on_metadata(readstat_metadata_t *metadata, void *context) {
  Parser *parser = context;
  enum { FIRST_STATA_IN_UTF8 = 118 };
  const Conversion *conversion = parser->conversion;
  const char *stated = stated_encoding(readstat_get_file_encoding(metadata)),
             *given = conversion->encoding;
  parser->set_name_bytes = SIZE_MAX;
  if (conversion->kind == TABLE_STATA) {
    parser->stata_version = readstat_get_file_format_version(metadata);
    stated = parser->stata_version >= FIRST_STATA_IN_UTF8 ? "UTF-8" : NULL;
    parser->set_name_bytes = parser->stata_version >= FIRST_STATA_IN_UTF8 ? 128 : 32;
  }
  if ((conversion->kind == TABLE_SAS || parser->is_catalogue) && sas_states_cp932(conversion))
    stated = "CP932";
  parser->row_count = metadata->row_count;
  parser->may_be_utf8 = stated != NULL ? strcasecmp(stated, "UTF-8") == 0 : given == NULL;
  snprintf(parser->encoding, sizeof parser->encoding, "%s",
           given != NULL    ? given
           : stated != NULL ? stated
                            : "windows-1252");
  return READSTAT_HANDLER_ABORT;
}

bool parser_start(Parser *parser, const Conversion *conversion, bool is_catalogue, Error *error) {
  *parser = (Parser){conversion, .is_catalogue = is_catalogue};
  if (!parser_run(parser, (readstat_callbacks_t){.metadata = on_metadata}, parser, error))
    return false;
  if (*parser->encoding == '\0') return refuse_damaged(conversion, error, "it has no header");
  if ((parser->decoder = open_decoder(parser->encoding, error)) != NULL) return true;
  if (conversion->encoding != NULL) return false;
  error_set(error, HANSA_DATA_ERROR, "'%s' has its text in %s, which this system cannot decode",
            conversion->path, parser->encoding);
  return fail_hint(error, "save it as UTF-8; or, if its text is plain, give --encoding ascii");
}

bool parser_check_variable(const Parser *parser, const readstat_variable_t *variable,
                           bool has_labels, Error *error) {
  enum { FIRST_WITH_SOUND_LABELS = 110, FIRST_WITH_WIDE_REFERENCES = 119 };
  const char *path = parser->conversion->path;
  int version = parser->stata_version;
  if (version > 0 && version < FIRST_WITH_SOUND_LABELS && has_labels) {
    error_set(error, HANSA_DATA_ERROR,
              "'%s' has value labels from before Stata 7, which cannot be read", path);
    return fail_hint(error, "save it again in a later Stata, or with pandas");
  }
  /* Only a strL has no width. */
  if (version < FIRST_WITH_WIDE_REFERENCES || readstat_variable_get_storage_width(variable) > 0)
    return true;
  error_set(error, HANSA_DATA_ERROR,
            "'%s' has the long strings of '%.200s' in Stata's format %d, where they cannot be read",
            path, readstat_variable_get_name(variable), version);
  return fail_hint(error,
                   "leave that variable out, or save the file in format 118, as Stata 14 does");
}

void parser_repair_missing(readstat_variable_t *variable) {
  readstat_value_t *ends = variable->missingness.missing_ranges;
  if (variable->missingness.missing_ranges_count > 0 && ends[0].is_system_missing &&
      !ends[1].is_system_missing)
    ends[0] = (readstat_value_t){.v.double_value = -HUGE_VAL, .type = READSTAT_TYPE_DOUBLE};
}

static bool is_ascii(const char *string) {
  while (*string != '\0' && (unsigned char)*string < 0x80) string++;
  return *string == '\0';
}

const char *parser_decode(Parser *parser, const char *string, Error *error) {
  enum { MOST_GROWTH = 4 };
  if (string == NULL) return "";
  size_t left = strlen(string), room = MOST_GROWTH * left;
  if (is_ascii(string) || (parser->may_be_utf8 && text_is_utf8(string, left))) return string;
  if (!list_reserve(&parser->decoded, room + 1, error)) return NULL;
  char *in = (char *)string, *out = parser->decoded.items;
  /* A string's width is in bytes, so its last character may have been cut. */
  bool ok = iconv(parser->decoder, &in, &left, &out, &room) != (size_t)-1 || errno == EINVAL;
  iconv(parser->decoder, NULL, NULL, &out, &room);
  *out = '\0';
  if (ok) return parser->decoded.items;
  error_set(error, HANSA_DATA_ERROR, "'%s' has text that is not %s", parser->conversion->path,
            parser->encoding);
  return hint_encoding(error), NULL;
}

void parser_destroy(Parser *parser) {
  if (parser->decoder != NULL) iconv_close(parser->decoder);
  memory_free(parser->decoded.items);
}
