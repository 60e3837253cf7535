#include "hub/members.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"

void hub_say(const Hub *hub, const char *format, ...) {
  char sentence[1200];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(sentence, sizeof sentence, format, arguments);
  va_end(arguments);
  hub->say(hub->say_state, sentence);
}

Digest certificate_digest(const char *text) {
  return text[0] != '\0' ? digest_bytes(text, strlen(text)) : (Digest){0};
}

Member *hub_find_member(const Hub *hub, const char *name) {
  for (size_t i = 0; i < hub->members.count; i++)
    if (strcmp(hub->members.items[i]->name, name) == 0) return hub->members.items[i];
  return NULL;
}

json_object *member_entry(const Hub *hub, const Member *member) {
  return json_object_object_get(hub->registry.sites, member->name);
}

static bool add_member(Hub *hub, const char *name, Error *error) {
  Member *member = memory_allocate(1, sizeof *member, error);
  if (member == NULL || !list_push(&hub->members, member, error)) return memory_free(member), false;
  snprintf(member->name, sizeof member->name, "%s", name);
  if ((member->line = line_create(error)) != NULL) return true;
  memory_free(hub->members.items[--hub->members.count]);
  return false;
}

static bool take_registry(Hub *hub, Error *error) {
  json_object_put(hub->roster);
  json_object *invited = registry_invited(&hub->registry, error);
  hub->invited = json_count(invited);
  json_object_put(invited);
  hub->roster = registry_roster(&hub->registry, error);
  const char *text = hub->roster != NULL ? json_text(hub->roster, false, error) : NULL;
  if (invited == NULL || text == NULL) return false;
  Hash hash;
  hash_begin(&hash);
  hash_add_text(&hash, text);
  hash_add_count(&hash, hub->invited);
  Digest before = hub->tag;
  hub->tag = hash_finish(&hash);
  for (struct lh_entry *each = json_first_member(hub->registry.sites); each != NULL;
       each = each->next)
    if (hub_find_member(hub, each->k) == NULL && !add_member(hub, each->k, error)) return false;
  for (size_t i = 0; i < hub->members.count; i++) {
    Member *member = hub->members.items[i];
    Digest had = member->certificate;
    member->certificate =
        certificate_digest(json_member_text(member_entry(hub, member), "certificate"));
    member->previous = certificate_digest(json_member_text(member_entry(hub, member), "previous"));
    bool is_same = strcmp(had.text, member->certificate.text) == 0;
    if (!is_same || strcmp(before.text, hub->tag.text) != 0)
      line_wake(member->line, !is_same && strcmp(had.text, member->previous.text) != 0);
  }
  return true;
}

static bool refresh(Hub *hub, Error *error) {
  struct stat now = {0};
  stat(file_path(hub->folder, REGISTRY_FILE).text, &now);
  if (hub->registry.root != NULL && now.st_ino == hub->read_at.st_ino &&
      now.st_size == hub->read_at.st_size &&
      memcmp(&now.st_ctim, &hub->read_at.st_ctim, sizeof now.st_ctim) == 0)
    return true;
  hub->read_at = now;
  Registry fresh = {0};
  if (!registry_open(&fresh, hub->folder, REGISTRY_READ, error))
    return registry_close(&fresh), false;
  registry_close(&hub->registry);
  hub->registry = fresh;
  hub->registry.tls.accepted = &hub->registry.own;
  return take_registry(hub, error);
}

void hub_refresh(Hub *hub) {
  Error error = {0};
  if (!refresh(hub, &error))
    hub_say(hub, "going on with the sites as they were: %s", error.message);
}

Hub *hub_create(const char *folder, HubVoice *voice, void *state, Error *error) {
  Hub *hub = memory_allocate(1, sizeof *hub, error);
  if (hub == NULL) return NULL;
  *hub = (Hub){folder, voice, state, .lock = PTHREAD_MUTEX_INITIALIZER};
  return refresh(hub, error) ? hub : (hub_destroy(hub), NULL);
}

void hub_destroy(Hub *hub) {
  if (hub == NULL) return;
  for (size_t i = 0; i < hub->members.count; i++) {
    line_destroy(hub->members.items[i]->line);
    memory_free(hub->members.items[i]);
  }
  memory_free((void *)hub->members.items);
  memory_free((void *)hub->enrolments.items);
  json_object_put(hub->roster);
  registry_close(&hub->registry);
  memory_free(hub);
}

bool member_is_due(const json_object *entry) {
  return 2 * (double)time(NULL) >=
         json_member_number(entry, "issued") + json_member_number(entry, "expires");
}

void hub_tick(Hub *hub) {
  if (clock_seconds() - hub->looked_at < 0.1) return;
  pthread_mutex_lock(&hub->lock);
  hub->looked_at = clock_seconds();
  hub_refresh(hub);
  for (size_t i = 0; i < hub->members.count; i++) {
    Member *member = hub->members.items[i];
    bool is_connected = line_is_connected(member->line);
    if (is_connected != member->was_connected)
      hub_say(hub, "site '%s' %s", member->name, is_connected ? "is connected" : "has gone");
    member->was_connected = is_connected;
    if (is_connected && member_is_due(member_entry(hub, member))) line_wake(member->line, false);
  }
  pthread_mutex_unlock(&hub->lock);
}
