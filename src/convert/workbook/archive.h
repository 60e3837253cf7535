/* A workbook is a zip archive of XML parts. This reads them, with libzip and Expat. */
#ifndef HANSA_CONVERT_WORKBOOK_ARCHIVE_H
#define HANSA_CONVERT_WORKBOOK_ARCHIVE_H

#include "convert/output.h"

typedef struct {
  const Conversion *conversion;
  struct zip *zip;
  uint64_t room; /* before the limit on its unpacked size */
} Archive;

/* Close it even if this fails. */
bool archive_open(Archive *archive, const Conversion *conversion, Error *error);
void archive_close(Archive *archive);
bool archive_has(const Archive *archive, const char *part);

/* Names come without their prefixes, since writers choose those and the strict form of the format
 * has other namespaces. */
typedef struct XmlReader {
  /* `attributes` are names and values in turn, ending with NULL. */
  bool (*open)(struct XmlReader *reader, const char *name, const char **attributes, Error *error);
  bool (*close)(struct XmlReader *reader, const char *name, Error *error); /* optional */
  Text *text; /* while a reader sets this, character data is added to it */
  bool done;  /* a reader sets this to read no further */
} XmlReader;

bool archive_read(Archive *archive, const char *part, XmlReader *reader, Error *error);
/* "" if there is none. */
const char *xml_attribute(const char **attributes, const char *name);

#endif
