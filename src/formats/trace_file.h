/* Writes spans as Chrome's trace events, which Perfetto opens. */
#ifndef HANSA_FORMATS_TRACE_FILE_H
#define HANSA_FORMATS_TRACE_FILE_H

#include "base/output.h"

/* Start from {0}, and end with trace_file_close, even if opening fails. */
typedef struct {
  HansaTraceProvider provider;
  Output output;
  bool replaces_other_file;
} TraceFile;

/* Borrows the path. */
bool trace_file_open(const char *path, TraceFile *trace, Error *error);
/* A file that is not a trace is replaced only if the job has succeeded. One that failed may not
 * have got far enough to find that the file is one of its inputs. */
bool trace_file_close(TraceFile *trace, bool job_succeeded, Error *error);

#endif
