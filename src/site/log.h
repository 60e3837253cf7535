/* What a server prints as it runs, which its owner reads and its callers do not. It may quote a
 * row, unlike the log in site/records/audit_log.h. */
#ifndef HANSA_SITE_LOG_H
#define HANSA_SITE_LOG_H

#include "jobs/job.h"

/* A line, with the time. */
void site_log(Job *serve, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
