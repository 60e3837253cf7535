/* What the files of a running hub share: its sites, as the registry last had them. */
#ifndef HANSA_HUB_MEMBERS_H
#define HANSA_HUB_MEMBERS_H

#include <sys/stat.h>

#include "hub/line.h"
#include "hub/server.h"

/* It lasts as long as the hub, even once it has been removed. */
typedef struct {
  char name[LONGEST_COMMON_NAME + 1];
  Line *line;
  Digest certificate, previous;
  char release[40];
  size_t open_calls;
  bool was_connected;
} Member;

struct Hub {
  const char *folder;
  HubVoice *say;
  void *say_state;
  pthread_mutex_t lock; /* of the rest, and of the members */
  Registry registry;    /* as it was last read */
  struct stat read_at;
  json_object *roster;
  size_t invited, coordinator_calls;
  Digest tag; /* of the roster and that number */
  LIST(Member *) members;
  LIST(Ticket *) enrolments;
  double looked_at;
};

struct Ticket {
  HubMethod method;
  Member *member; /* NULL unless a site calls */
  Digest shown;   /* of its certificate */
  char token[100];
};

void hub_say(const Hub *hub, const char *format, ...) PRINTF_LIKE(2, 3);
/* It is empty if the text is. */
Digest certificate_digest(const char *text);

/* The rest need the hub's lock. */

/* Reads the registry again if it has changed. */
void hub_refresh(Hub *hub);
/* Each gives NULL if there is none. A member that has been removed has no entry. */
Member *hub_find_member(const Hub *hub, const char *name);
json_object *member_entry(const Hub *hub, const Member *member);
/* Whether half of the life of that entry's certificate has passed. */
bool member_is_due(const json_object *entry);
bool hub_refuse_stranger(const Hub *hub, const Digest *shown, Error *error);

#endif
