#include "service/leases.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/secret.h"
#include "runtime/executors.h"
#include "service/methods.h"

typedef struct {
  uint64_t number;
  Stored *stored; /* NULL once removed */
  Party *party;
} Entry;

typedef struct {
  IdText id;
  CallerText caller;
  Executor *executor;
  size_t openings, removed;
  double heard_at;
  uint64_t next_number;
  LIST(Entry) entries; /* by number */
} Lease;

struct Leases {
  Engine *engine;
  pthread_mutex_t lock;
  LIST(Lease) open;
};

Leases *leases_create(Engine *engine, Error *error) {
  Leases *leases = memory_allocate(1, sizeof *leases, error);
  if (leases == NULL) return NULL;
  leases->engine = engine;
  pthread_mutex_init(&leases->lock, NULL);
  return leases;
}

static void clear_entry(Entry *entry) {
  stored_release(entry->stored);
  party_destroy(entry->party);
  *entry = (Entry){.number = entry->number};
}

static void end_lease(Leases *leases, Lease *lease) {
  for (size_t i = 0; i < lease->entries.count; i++) clear_entry(&lease->entries.items[i]);
  memory_free(lease->entries.items);
  executor_release(lease->executor);
  *lease = leases->open.items[--leases->open.count];
}

void leases_destroy(Leases *leases) {
  if (leases == NULL) return;
  while (leases->open.count > 0) end_lease(leases, leases->open.items);
  memory_free(leases->open.items);
  pthread_mutex_destroy(&leases->lock);
  memory_free(leases);
}

/* The id is random, so that one from before a restart is not taken for a new one. */
static Lease *begin_lease(Leases *leases, const char *caller, size_t client_count, Error *error) {
  if (leases->open.count == MAX_LEASES)
    return error_set(error, HANSA_LIMIT_ERROR, "a worker has at most %d executors", MAX_LEASES),
           NULL;
  Lease lease = {.executor = federating_executor(leases->engine, client_count, 0, NULL, error),
                 .heard_at = clock_seconds()};
  secret_write_hex(lease.id.text, 32);
  snprintf(lease.caller.text, sizeof lease.caller.text, "%s", caller);
  if (lease.executor != NULL && list_push(&leases->open, lease, error))
    return &leases->open.items[leases->open.count - 1];
  executor_release(lease.executor);
  return NULL;
}

static bool is_of(const Lease *lease, const char *caller) {
  return strncmp(lease->caller.text, caller, sizeof lease->caller.text - 1) == 0;
}

bool leases_open(Leases *leases, const char *caller, size_t client_count, IdText *id,
                 Error *error) {
  Lease *lease = NULL;
  pthread_mutex_lock(&leases->lock);
  for (size_t i = 0; lease == NULL && i < leases->open.count; i++)
    if (is_of(&leases->open.items[i], caller) &&
        leases->open.items[i].executor->client_count == client_count)
      lease = &leases->open.items[i];
  if (lease == NULL) lease = begin_lease(leases, caller, client_count, error);
  if (lease != NULL) lease->openings++, *id = lease->id;
  pthread_mutex_unlock(&leases->lock);
  return lease != NULL;
}

/* Takes the lock, whatever it finds. */
static Lease *enter(Leases *leases, const Wire__Id *id, Error *error) {
  pthread_mutex_lock(&leases->lock);
  for (size_t i = 0; id != NULL && i < leases->open.count; i++) {
    Lease *lease = &leases->open.items[i];
    if (strcmp(lease->id.text, id->id) == 0) return lease->heard_at = clock_seconds(), lease;
  }
  error_set_code(error, CODE_STALE,
                 "there is no such executor; the worker has restarted, or has waited too long");
  return NULL;
}

static void leave(Leases *leases) { pthread_mutex_unlock(&leases->lock); }

void leases_close(Leases *leases, const Wire__Id *id) {
  Lease *lease = enter(leases, id, &(Error){0});
  if (lease != NULL && --lease->openings == 0) end_lease(leases, lease);
  leave(leases);
}

void leases_touch(Leases *leases, const char *caller) {
  pthread_mutex_lock(&leases->lock);
  for (size_t i = 0; i < leases->open.count; i++)
    if (is_of(&leases->open.items[i], caller)) leases->open.items[i].heard_at = clock_seconds();
  leave(leases);
}

bool leases_has_caller(Leases *leases, const CallerText *caller) {
  bool found = false;
  pthread_mutex_lock(&leases->lock);
  for (size_t i = 0; !found && i < leases->open.count; i++)
    found = is_of(&leases->open.items[i], caller->text);
  leave(leases);
  return found;
}

size_t leases_expire(Leases *leases, double seconds) {
  pthread_mutex_lock(&leases->lock);
  size_t before = leases->open.count;
  for (size_t i = before; i-- > 0;)
    if (clock_seconds() - leases->open.items[i].heard_at > seconds)
      end_lease(leases, &leases->open.items[i]);
  size_t ended = before - leases->open.count;
  leave(leases);
  return ended;
}

Executor *leases_executor(Leases *leases, const Wire__Id *id, Error *error) {
  Lease *lease = enter(leases, id, error);
  Executor *executor = lease != NULL ? executor_retain(lease->executor) : NULL;
  leave(leases);
  return executor;
}

bool leases_caller(Leases *leases, const Wire__Id *id, CallerText *caller, Error *error) {
  const Lease *lease = enter(leases, id, error);
  if (lease != NULL) *caller = lease->caller;
  leave(leases);
  return lease != NULL;
}

static int by_number(const void *first, const void *second) {
  uint64_t a = ((const Entry *)first)->number, b = ((const Entry *)second)->number;
  return (a > b) - (a < b);
}

static Entry *find_entry(const Lease *lease, const Wire__Id *value) {
  if (lease == NULL || value == NULL || lease->entries.count == 0) return NULL;
  char *end;
  Entry wanted = {.number = strtoull(value->id, &end, 10)};
  Entry *entry =
      bsearch(&wanted, lease->entries.items, lease->entries.count, sizeof wanted, by_number);
  return *end == '\0' && entry != NULL && entry->stored != NULL ? entry : NULL;
}

/* With the codes that TFF's worker gives. */
static void refuse_id(const char *id, Error *error) {
  bool is_number = id[0] != '\0' && id[strspn(id, "0123456789")] == '\0';
  error_set_code(error, is_number ? CODE_NOT_FOUND : CODE_INVALID, "there is no value '%.40s'", id);
}

Stored *leases_find(Leases *leases, const Wire__Id *id, const Wire__Id *value, Error *error) {
  const Lease *lease = enter(leases, id, error);
  const Entry *entry = find_entry(lease, value);
  Stored *stored = entry != NULL ? stored_retain(entry->stored) : NULL;
  leave(leases);
  if (lease != NULL && stored == NULL) refuse_id(value != NULL ? value->id : "", error);
  return stored;
}

bool leases_add(Leases *leases, const Wire__Id *id, Stored *stored, IdText *made, Error *error) {
  if (stored == NULL) return false;
  Lease *lease = enter(leases, id, error);
  bool ok =
      lease != NULL &&
      (lease->entries.count - lease->removed < MAX_LEASE_VALUES ||
       fail(error, HANSA_LIMIT_ERROR, "an executor holds at most %d values", MAX_LEASE_VALUES)) &&
      list_push(&lease->entries, ((Entry){++lease->next_number, stored, NULL}), error);
  if (ok) snprintf(made->text, sizeof made->text, "%" PRIu64, lease->next_number);
  leave(leases);
  if (!ok) stored_release(stored);
  return ok;
}

static void close_gaps(Lease *lease) {
  size_t kept = 0;
  for (size_t i = 0; i < lease->entries.count; i++)
    if (lease->entries.items[i].stored != NULL)
      lease->entries.items[kept++] = lease->entries.items[i];
  lease->entries.count = kept;
  lease->removed = 0;
}

void leases_remove(Leases *leases, const Wire__Id *id, const Wire__Id *value) {
  Lease *lease = enter(leases, id, &(Error){0});
  Entry *entry = find_entry(lease, value);
  if (entry != NULL) clear_entry(entry);
  if (entry != NULL && 2 * ++lease->removed > lease->entries.count) close_gaps(lease);
  leave(leases);
}

Party *leases_swap_party(Leases *leases, const Wire__Id *id, const Wire__Id *value, Party *party) {
  Entry *entry = find_entry(enter(leases, id, &(Error){0}), value);
  Party *old = entry != NULL ? entry->party : NULL;
  if (entry != NULL)
    entry->party = party;
  else
    party_destroy(party);
  leave(leases);
  return old;
}
