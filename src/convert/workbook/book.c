#include "convert/workbook/book.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/file.h"
#include "base/map.h"

enum { MAX_SHEETS = 10000 };

/* What one part says of another. */
typedef struct {
  const char *type, *part;
} Link;

typedef struct {
  XmlReader xml;
  Book *book;
  const char *folder; /* of the part whose links these are, with its slash */
  Map by_id;
  const char *workbook, *strings, *styles;
} Links;

static const char *keep(Book *book, const char *text, Error *error) {
  return arena_copy_text(&book->arena, text, strlen(text), error);
}

/* A target is a relative reference, as in a URL. The folder ends with its slash. */
static Path resolve(const char *folder, const char *target) {
  size_t kept = *target == '/' ? 0 : strlen(folder);
  for (target += *target == '/';;) {
    bool goes_up = strncmp(target, "../", 3) == 0;
    if (!goes_up && strncmp(target, "./", 2) != 0) break;
    target = strchr(target, '/') + 1;
    for (kept -= goes_up && kept > 0; kept > 0 && folder[kept - 1] != '/';) kept--;
  }
  Path part;
  snprintf(part.text, sizeof part.text, "%.*s%s", (int)kept, folder, target);
  return part;
}

static bool open_link(XmlReader *xml, const char *name, const char **attributes, Error *error) {
  Links *links = (Links *)xml;
  Book *book = links->book;
  const char *type = strrchr(xml_attribute(attributes, "Type"), '/');
  if (strcmp(name, "Relationship") != 0 || type == NULL) return true;
  Path part = resolve(links->folder, xml_attribute(attributes, "Target"));
  const char *id;
  Link *link = arena_allocate(&book->arena, 1, sizeof *link, error);
  if (link == NULL || (link->type = keep(book, type + 1, error)) == NULL ||
      (link->part = keep(book, part.text, error)) == NULL ||
      (id = keep(book, xml_attribute(attributes, "Id"), error)) == NULL)
    return false;
  if (strcmp(link->type, "officeDocument") == 0) links->workbook = link->part;
  if (strcmp(link->type, "sharedStrings") == 0) links->strings = link->part;
  if (strcmp(link->type, "styles") == 0) links->styles = link->part;
  return map_put_bytes(&links->by_id, id, strlen(id), link, error);
}

/* The archive's own links are those of the part "". */
static bool read_links(Links *links, const char *part, Error *error) {
  const char *slash = strrchr(part, '/'), *name = slash != NULL ? slash + 1 : part;
  links->folder = arena_copy_text(&links->book->arena, part, (size_t)(name - part), error);
  if (links->folder == NULL) return false;
  Path path;
  snprintf(path.text, sizeof path.text, "%s_rels/%s.rels", links->folder, name);
  return archive_read(&links->book->archive, path.text, &links->xml, error);
}

static bool is_true(const char *value) {
  return strcmp(value, "1") == 0 || strcmp(value, "true") == 0;
}

typedef struct {
  XmlReader xml;
  const Links *links;
} Contents;

static bool open_tab(XmlReader *xml, const char *name, const char **attributes, Error *error) {
  const Links *links = ((Contents *)xml)->links;
  Book *book = links->book;
  if (strcmp(name, "workbookPr") == 0)
    book->counts_from_1904 |= is_true(xml_attribute(attributes, "date1904"));
  if (strcmp(name, "calcPr") == 0)
    book->awaits_calculation = is_true(xml_attribute(attributes, "fullCalcOnLoad"));
  if (strcmp(name, "sheet") != 0) return true;
  if (book->tabs.count == MAX_SHEETS)
    return fail(error, HANSA_LIMIT_ERROR, "'%s' has sheets past the limit of %d",
                book->archive.conversion->path, MAX_SHEETS);
  const char *id = xml_attribute(attributes, "id"), *state = xml_attribute(attributes, "state");
  const Link *link = map_get_bytes(&links->by_id, id, strlen(id));
  Tab tab = {keep(book, xml_attribute(attributes, "name"), error),
             link != NULL && strcmp(link->type, "worksheet") == 0 ? link->part : NULL,
             *state != '\0' && strcmp(state, "visible") != 0};
  return tab.name != NULL && list_push(&book->tabs, tab, error);
}

typedef struct {
  XmlReader xml;
  Book *book;
  Map formats; /* by their ids */
  bool in_formats, in_styles;
} Styles;

/* Elements of these names also stand in other lists, which cells do not refer to. */
static bool open_style(XmlReader *xml, const char *name, const char **attributes, Error *error) {
  Styles *styles = (Styles *)xml;
  Book *book = styles->book;
  styles->in_formats |= strcmp(name, "numFmts") == 0;
  styles->in_styles |= strcmp(name, "cellXfs") == 0;
  const char *id = xml_attribute(attributes, "numFmtId");
  if (styles->in_formats && strcmp(name, "numFmt") == 0) {
    NumberFormat parsed = number_format_parse(xml_attribute(attributes, "formatCode"));
    NumberFormat *format = arena_copy(&book->arena, &parsed, 1, sizeof parsed, error);
    return format != NULL && (id = keep(book, id, error)) != NULL &&
           map_put_bytes(&styles->formats, id, strlen(id), format, error);
  }
  if (!styles->in_styles || strcmp(name, "xf") != 0) return true;
  const NumberFormat *own = map_get_bytes(&styles->formats, id, strlen(id));
  return list_push(&book->styles,
                   own != NULL ? *own : number_format_built_in(strtoul(id, NULL, 10)), error);
}

static bool close_style(XmlReader *xml, const char *name, Error *error) {
  (void)error;
  ((Styles *)xml)->in_formats &= strcmp(name, "numFmts") != 0;
  xml->done = strcmp(name, "cellXfs") == 0;
  return true;
}

void runs_open(Runs *runs, XmlReader *reader, const char *name, Text *text) {
  runs->in_reading |= strcmp(name, "rPh") == 0;
  if (strcmp(name, "t") == 0 && !runs->in_reading) reader->text = text;
}

void runs_close(Runs *runs, XmlReader *reader, const char *name) {
  runs->in_reading &= strcmp(name, "rPh") != 0;
  reader->text = NULL;
}

/* The UTF-16 unit that is escaped there, or -1. */
static int32_t escape_at(const char *at) {
  bool found =
      at[0] == '_' && at[1] == 'x' && strspn(at + 2, "0123456789abcdefABCDEF") == 4 && at[6] == '_';
  return found ? (int32_t)strtol(at + 2, NULL, 16) : -1;
}

static size_t unescape(char *text) {
  enum { ESCAPE_BYTES = 7, HIGH = 0xD800, LOW = 0xDC00, PAST = 0xE000, REPLACEMENT = 0xFFFD };
  char *out = text;
  for (const char *at = text; *at != '\0';) {
    int32_t code = escape_at(at);
    if (code < 0) {
      *out++ = *at++;
      continue;
    }
    int32_t next = escape_at(at += ESCAPE_BYTES);
    if (code >= HIGH && code < LOW && next >= LOW && next < PAST) {
      code = 0x10000 + ((code - HIGH) << 10) + next - LOW;
      at += ESCAPE_BYTES;
    }
    if (code == 0 || (code >= HIGH && code < PAST)) code = REPLACEMENT;
    out += utf8proc_encode_char(code, (uint8_t *)out);
  }
  return (size_t)(out - text);
}

bool book_end_text(Book *book, size_t start, Error *error) {
  Text *texts = &book->texts;
  text_add_bytes(texts, "", 0);
  if (!texts->failed && strstr(texts->items + start, "_x") != NULL)
    texts->count = start + unescape(texts->items + start);
  text_add_bytes(texts, "", 1);
  if (texts->failed) return text_finish(texts, error) != NULL;
  return texts->count < UINT32_MAX ||
         fail(error, HANSA_LIMIT_ERROR, "'%s' has text past the limit of 4 GiB",
              book->archive.conversion->path);
}

typedef struct {
  XmlReader xml;
  Book *book;
  Runs runs;
  size_t start;
} Strings;

static bool open_string(XmlReader *xml, const char *name, const char **attributes, Error *error) {
  (void)attributes, (void)error;
  Strings *strings = (Strings *)xml;
  runs_open(&strings->runs, xml, name, &strings->book->texts);
  return true;
}

static bool close_string(XmlReader *xml, const char *name, Error *error) {
  Strings *strings = (Strings *)xml;
  Book *book = strings->book;
  runs_close(&strings->runs, xml, name);
  if (strcmp(name, "si") != 0) return true;
  bool ok = book_end_text(book, strings->start, error) &&
            list_push(&book->strings, (uint32_t)strings->start, error);
  strings->start = book->texts.count;
  return ok;
}

static bool refuse_other(const Book *book, const char *what, const char *cure, Error *error) {
  error_set(error, HANSA_DATA_ERROR, "'%s' is %s", book->archive.conversion->path, what);
  return fail_hint(error, "%s", cure);
}

static bool find_workbook(Book *book, Links *links, Error *error) {
  if (archive_has(&book->archive, "META-INF/manifest.xml"))
    return refuse_other(book, "an OpenDocument file", "save it as .xlsx or as CSV", error);
  if (archive_has(&book->archive, "_rels/.rels") && !read_links(links, "", error)) return false;
  if (!archive_has(&book->archive, links->workbook))
    return refuse_other(book, "a zip archive, but not a workbook", "unpack it", error);
  return !file_has_suffix(links->workbook, ".bin") ||
         refuse_other(book, "a workbook in Excel's binary format", "save it as .xlsx", error);
}

/* A workbook need have no strings and no styles. */
static bool read_if_there(Book *book, const char *part, XmlReader *reader, Error *error) {
  return !archive_has(&book->archive, part) || archive_read(&book->archive, part, reader, error);
}

bool book_open(Book *book, const Conversion *conversion, Error *error) {
  *book = (Book){0};
  /* Some writers do not link to parts that are in their usual places. */
  Links links = {{.open = open_link},
                 book,
                 .workbook = "xl/workbook.xml",
                 .strings = "xl/sharedStrings.xml",
                 .styles = "xl/styles.xml"};
  Contents contents = {{.open = open_tab}, &links};
  Styles styles = {{.open = open_style, .close = close_style}, .book = book};
  Strings strings = {{.open = open_string, .close = close_string}, .book = book};
  bool ok = archive_open(&book->archive, conversion, error) && find_workbook(book, &links, error);
  const char *workbook = links.workbook;
  ok = ok && read_links(&links, workbook, error) &&
       archive_read(&book->archive, workbook, &contents.xml, error) &&
       (book->tabs.count > 0 || refuse_damaged(conversion, error, "it has no sheets")) &&
       read_if_there(book, links.styles, &styles.xml, error) &&
       read_if_there(book, links.strings, &strings.xml, error);
  map_destroy(&links.by_id);
  map_destroy(&styles.formats);
  return ok;
}

void book_close(Book *book) {
  archive_close(&book->archive);
  memory_free(book->tabs.items);
  memory_free(book->styles.items);
  memory_free(book->texts.items);
  memory_free(book->strings.items);
  arena_destroy(&book->arena);
}
