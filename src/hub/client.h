/* A coordinator's way to the sites of a hub. It is a transport whose addresses are their names.
 *
 * It sends a call again if the hub restarts or the site's connection breaks, and the site runs it
 * only once. It also waits while a site's owner has yet to approve the job. */
#ifndef HANSA_HUB_CLIENT_H
#define HANSA_HUB_CLIENT_H

#include "hub/protocol.h"
#include "hub/registry.h"

/* Thread-safe. */
typedef struct HubClient HubClient;

/* Does not wait for the hub. With `needs_all`, a call waits for a site that is not connected. */
HubClient *hub_client_create(const Registry *registry, bool needs_all, Error *error);
/* After its channels. Accepts NULL. */
void hub_client_destroy(HubClient *client);

const Transport *hub_client_transport(const HubClient *client);
/* Who is connected, for wire_free. It waits that long for the hub, and fails if it is not running.
 */
Wire__Members *hub_client_status(HubClient *client, double seconds, Error *error);

#endif
