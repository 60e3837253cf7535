/* Keeps the paths of a site's files out of the errors that it sends to callers. */
#ifndef HANSA_SITE_DISCLOSURE_PATHS_H
#define HANSA_SITE_DISCLOSURE_PATHS_H

#include "jobs/flags.h"

/* The flags are the site's own. Each quoted path among them becomes words such as "the site's
 * data", as does the path of a file in such a folder. */
void paths_hide(const Flags *flags, Error *error);

#endif
