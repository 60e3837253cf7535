/* A site's log, which its owner reads and its callers do not. */
#ifndef HANSA_SITE_LOG_H
#define HANSA_SITE_LOG_H

#include "site/site_job.h"

/* A line, with the time. */
void site_log(Job *serve, const char *format, ...) PRINTF_LIKE(2, 3);
/* What was asked, as flags, beside the digest that would approve it. */
void site_log_job(Job *serve, const SiteJob *job, bool has_own_code);

#endif
