#include "convert/workbook/archive.h"

#include <expat.h>
#include <string.h>
#include <unistd.h>
#include <zip.h>

#include "base/file.h"
#include "data/readers/stream.h"

/* Expat keeps each open element, and starts again on a tag that a chunk has cut. */
enum { CHUNK_BYTES = 64 * 1024, MAX_DEPTH = 128, MAX_TAG_BYTES = 4 * 1024 * 1024 };

static const uint64_t max_part_bytes = UINT64_C(4) << 30;

bool archive_open(Archive *archive, const Conversion *conversion, Error *error) {
  *archive = (Archive){conversion, .room = unpacked_limit(conversion->file_bytes)};
  int file = dup(conversion->file), code = 0;
  if (file < 0) return fail_file("open", conversion->path, error);
  if ((archive->zip = zip_fdopen(file, 0, &code)) != NULL) return true;
  close(file);
  return refuse_damaged(conversion, error, "it is not a whole zip archive");
}

void archive_close(Archive *archive) { zip_discard(archive->zip); }

/* Its index, or -1. Some writers on Windows put backslashes in the names. */
static zip_int64_t find_part(const Archive *archive, const char *part) {
  zip_int64_t index = zip_name_locate(archive->zip, part, ZIP_FL_NOCASE);
  if (index >= 0) return index;
  Path name;
  snprintf(name.text, sizeof name.text, "%s", part);
  for (char *slash = name.text; (slash = strchr(slash, '/')) != NULL;) *slash = '\\';
  return zip_name_locate(archive->zip, name.text, ZIP_FL_NOCASE);
}

bool archive_has(const Archive *archive, const char *part) { return find_part(archive, part) >= 0; }

static const char *without_prefix(const char *name) {
  const char *colon = strchr(name, ':');
  return colon != NULL ? colon + 1 : name;
}

const char *xml_attribute(const char **attributes, const char *name) {
  for (; *attributes != NULL; attributes += 2)
    if (strcmp(without_prefix(*attributes), name) == 0 &&
        strncmp(*attributes, "xmlns:", strlen("xmlns:")) != 0)
      return attributes[1];
  return "";
}

typedef struct {
  const Conversion *conversion;
  const char *part;
  XmlReader *reader;
  XML_Parser parser;
  size_t depth;
  bool ok;
  Error *error;
} Parsing;

static bool goes_on(const Parsing *parsing) { return parsing->ok && !parsing->reader->done; }

static bool refuse(Parsing *parsing, const char *fault) {
  return parsing->ok =
             refuse_damaged(parsing->conversion, parsing->error, "%s in %s", fault, parsing->part);
}

static void on_open(void *context, const char *name, const char **attributes) {
  Parsing *parsing = context;
  if (!goes_on(parsing)) return;
  if (++parsing->depth > MAX_DEPTH)
    refuse(parsing, "elements nest too deeply");
  else
    parsing->ok =
        parsing->reader->open(parsing->reader, without_prefix(name), attributes, parsing->error);
}

static void on_close(void *context, const char *name) {
  Parsing *parsing = context;
  parsing->depth--;
  if (goes_on(parsing) && parsing->reader->close != NULL)
    parsing->ok = parsing->reader->close(parsing->reader, without_prefix(name), parsing->error);
}

static void on_text(void *context, const char *text, int length) {
  XmlReader *reader = ((Parsing *)context)->reader;
  if (reader->text != NULL) text_add_bytes(reader->text, text, (size_t)length);
}

/* The format forbids one. It could define entities that expand without end. */
static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset) {
  (void)name, (void)system, (void)public, (void)has_subset;
  refuse(context, "there is a DOCTYPE");
  XML_StopParser(((Parsing *)context)->parser, false);
}

static bool parse(Archive *archive, zip_file_t *file, uint64_t size, Parsing *parsing) {
  XML_Parser parser = parsing->parser;
  XML_SetUserData(parser, parsing);
  XML_SetElementHandler(parser, on_open, on_close);
  XML_SetCharacterDataHandler(parser, on_text);
  XML_SetStartDoctypeDeclHandler(parser, on_doctype);
  char chunk[CHUNK_BYTES];
  uint64_t fed = 0, parsed = 0;
  for (zip_int64_t count = 1; count > 0 && goes_on(parsing);) {
    count = zip_fread(file, chunk, sizeof chunk);
    if (count < 0 || (fed += (uint64_t)count) > size) return refuse(parsing, "there is damage");
    archive->room -= (uint64_t)count;
    if (XML_Parse(parser, chunk, (int)count, count == 0) != XML_STATUS_OK && goes_on(parsing))
      return refuse(parsing, XML_ErrorString(XML_GetErrorCode(parser)));
    /* Since 2.6, Expat may put off a long tag until more has come, and then gives no place. */
    XML_Index place = XML_GetCurrentByteIndex(parser);
    if (place >= 0) parsed = (uint64_t)place;
    if (goes_on(parsing) && fed - parsed > MAX_TAG_BYTES)
      return refuse(parsing, "a tag does not end");
  }
  return parsing->ok;
}

bool archive_read(Archive *archive, const char *part, XmlReader *reader, Error *error) {
  const Conversion *conversion = archive->conversion;
  zip_stat_t status;
  zip_int64_t index = find_part(archive, part);
  if (index < 0 || zip_stat_index(archive->zip, (zip_uint64_t)index, 0, &status) != 0)
    return refuse_damaged(conversion, error, "it lacks %.200s", part);
  if (status.size > archive->room)
    return refuse_unpacked_size(conversion->path, "save it as CSV", error);
  if (status.size >= max_part_bytes) {
    error_set(error, HANSA_LIMIT_ERROR, "'%s' has a part that unpacks past the limit of 4 GiB",
              conversion->path);
    return fail_hint(error, "save it as CSV");
  }
  zip_file_t *file = zip_fopen_index(archive->zip, status.index, 0);
  if (file == NULL)
    return refuse_damaged(conversion, error, "%.200s: %s", part, zip_strerror(archive->zip));
  Parsing parsing = {conversion, part, reader, XML_ParserCreate(NULL), .ok = true, .error = error};
  bool ok = parsing.parser != NULL
                ? parse(archive, file, status.size, &parsing)
                : fail(error, HANSA_NO_MEMORY, "out of memory while reading XML");
  XML_ParserFree(parsing.parser);
  zip_fclose(file);
  return ok;
}
