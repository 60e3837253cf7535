/* Turns a caller's own code into what a site's owner reads, and makes sure that this is what runs.
 * Compiled stages are checked against the job's digests before they are shown. Source is checked
 * once it is approved, by building the stages from the very text that the request keeps. */
#ifndef HANSA_SITE_RECORDS_SHOWN_CODE_H
#define HANSA_SITE_RECORDS_SHOWN_CODE_H

#include "formats/json.h"
#include "programs/parts.h"
#include "service/methods.h"

enum { MAX_SHOWN_BYTES = 16 << 20 };

/* Gives the request "sources" and "parts", or else "stages". Refuses code that it cannot show. */
bool shown_code_attach(Types *types, const Wire__ClientRequest *asked, json_object *request,
                       Error *error);
/* If the job's request has source, makes the parts those of it. The arena owns what it adds. */
bool shown_code_recall(const char *state, const Digest *job, Arena *arena, Parts *parts,
                       Error *error);

#endif
