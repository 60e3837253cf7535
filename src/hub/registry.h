/* A hub's folder: its key, and the registry of its sites and their invitations. The hub and the
 * commands that manage it all change the registry under a lock, and replace its file whole, so a
 * running hub sees each change and a killed one loses none. docs/formats.md has the layout. */
#ifndef HANSA_HUB_REGISTRY_H
#define HANSA_HUB_REGISTRY_H

#include "formats/json.h"
#include "service/credentials.h"

#define REGISTRY_FILE "hub.json"

/* Start from {0}, and end with registry_close even after a failure. */
typedef struct {
  const char *folder;
  const Certifier *certifier;
  json_object *root;
  json_object *sites;       /* by name */
  json_object *invitations; /* by the digest of the token */
  json_object *removed;     /* names, by the digest of a certificate */
  Tls tls;                  /* the hub's own, which accepts only itself */
  Pins own;
  Arena arena;
  int lock; /* a file, if it is above 0 */
} Registry;

typedef enum { REGISTRY_READ, REGISTRY_CHANGE, REGISTRY_CREATE } RegistryUse;

/* The last use makes the folder and the keys if they are not there. */
bool registry_open(Registry *registry, const char *folder, RegistryUse use, Error *error);
bool registry_save(Registry *registry, Error *error);
/* Lets others change it, after which this one is only to be read. */
void registry_unlock(Registry *registry);
void registry_close(Registry *registry);

/* The sites as roster_code takes them, for json_object_put. */
json_object *registry_roster(const Registry *registry, Error *error);
/* The names of those that are not sites, and whose invitations can still be used. The same. */
json_object *registry_invited(const Registry *registry, Error *error);

/* Gives the invitation, for json_object_put. Any earlier one for that name is void. */
json_object *registry_invite(Registry *registry, const char *name, double days, Error *error);
/* Refuses a token that is unknown or has expired. One that has been used passes, since the site
 * that used it may not have heard the answer. */
json_object *registry_find_invitation(const Registry *registry, const char *token, Error *error);
/* Each gives the site's certificate, which the registry owns. */
const char *registry_enrol(Registry *registry, const char *token, const char *request,
                           Error *error);
/* `shown` stays good until it expires, in case the site never gets the new one. */
const char *registry_renew(Registry *registry, const char *name, const char *shown, Error *error);
bool registry_remove(Registry *registry, const char *name, Error *error);

#endif
