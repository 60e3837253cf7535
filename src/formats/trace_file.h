/* Spans in the Trace Event format, which Perfetto opens. */
#ifndef HANSA_FORMATS_TRACE_FILE_H
#define HANSA_FORMATS_TRACE_FILE_H

#include "base/error.h"

/* Starts the file, and sets the provider that writes to it. */
bool trace_file_open(const char *path, HansaTraceProvider *provider, Error *error);
/* Accepts a provider that is still {0}. */
bool trace_file_close(HansaTraceProvider *provider, Error *error);

#endif
