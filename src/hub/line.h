/* A hub's line to one site: the calls that wait for it, and the polls that carry them there. It
 * keeps nothing that a restart would lose, since a caller sends a call again until it is answered.
 */
#ifndef HANSA_HUB_LINE_H
#define HANSA_HUB_LINE_H

#include "hub/protocol.h"

/* Thread-safe. */
typedef struct Line Line;

Line *line_create(Error *error);
/* No thread may be in it. Accepts NULL. */
void line_destroy(Line *line);

bool line_is_connected(Line *line);
/* Changes each time that line_wake is called. */
uint64_t line_news(Line *line);
/* Ends the polls that are waiting, so that the site asks again. With `cuts`, its calls fail too. */
void line_wake(Line *line, bool cuts);

/* Waits for the site's answer, for wire_free. If the site is or becomes unconnected, it fails. */
Wire__HubAnswer *line_relay(Line *line, Wire__HubCall *call, Patience *patience, Error *error);
/* Adds calls to the response, and packs it. It waits for one while the news is as given. */
bool line_poll(Line *line, const Wire__Poll *poll, uint64_t news, Patience *patience,
               Wire__Polled *response, Parcel *packed, Error *error);
/* Takes the answer. One that no caller waits for is dropped. */
void line_answer(Line *line, Wire__HubAnswer *answer);

#endif
