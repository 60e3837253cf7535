/* A site's log: what it was asked, what it decided, and what left. It is a file of JSON lines that
 * only grows. Each line has a digest of itself and of the line before, and a second file has that
 * of the last, so a line that is changed, moved or removed shows. docs/formats.md has the layout.
 */
#ifndef HANSA_SITE_RECORDS_AUDIT_LOG_H
#define HANSA_SITE_RECORDS_AUDIT_LOG_H

#include "base/digest.h"
#include "formats/json.h"

#define AUDIT_LOG_FILE "log.jsonl"
/* A site writes this once its log has begun. */
#define STATUS_FILE "status.json"

/* Starts an entry, to which the caller adds members. NULL after a failure. */
json_object *audit_log_begin(const char *event, Error *error);
/* Takes the entry, and unless `ok` is false or it is NULL, puts it on disk. Any thread or process
 * may call it. */
bool audit_log_add(const char *state, json_object *entry, bool ok, Error *error);

typedef struct {
  /* Optional: is shown each line that is JSON, also past any damage. */
  bool (*visit)(void *state, json_object *entry, Error *error);
  void *state;
  size_t count;
  Digest head;      /* of the last entry */
  char damage[200]; /* the first that was found, as a clause; or empty */
} LogReading;

/* Damage is no failure. A site that has not started has an empty log. */
bool audit_log_read(const char *state, LogReading *reading, Error *error);

#endif
