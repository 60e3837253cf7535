#include "clients/memories.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/list.h"

/* If every client's memory fits in this, the latest of each is held as it was given. */
#define HELD_BYTES (256.0 * 1024 * 1024)

struct Memories {
  const Type *type;
  const Type **leaves;
  Value *first;
  size_t client_count, record_bytes;
  char *path;   /* for messages */
  int file;     /* -1 if all are held, and none is to be saved */
  Value **held; /* NULL, or for each client what is newer than its record */
  MemoryEntry *current, *kept[KEPT_CHECKPOINTS]; /* newest first */
  LIST(uint32_t) free_slots;
  uint32_t slot_count;
};

static bool open_file(Memories *memories, const char *path, Error *error) {
  /* /tmp is often in main memory itself. */
  const char *folder = getenv("TMPDIR") != NULL ? getenv("TMPDIR") : "/var/tmp";
  memories->path = path != NULL ? memory_copy_text(path, strlen(path), error)
                                : file_join(folder, "hansa-memory-XXXXXX", error);
  if (memories->path == NULL) return false;
  if (path != NULL)
    memories->file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  else if ((memories->file = mkostemp(memories->path, O_CLOEXEC)) >= 0)
    unlink(memories->path);
  return memories->file >= 0 || fail_file("keep the clients' memory in", memories->path, error);
}

Memories *memories_create(const Type *type, Value *first, size_t client_count, const char *path,
                          Error *error) {
  Memories *memories = memory_allocate(1, sizeof *memories, error);
  if (memories == NULL) return NULL;
  *memories = (Memories){.type = type,
                         .leaves = memory_allocate(type->leaf_count, sizeof(Type *), error),
                         .first = value_retain(first),
                         .client_count = client_count,
                         .file = -1,
                         .current = memory_allocate(client_count, sizeof(MemoryEntry), error)};
  if (memories->leaves != NULL && memories->current != NULL) {
    type_leaves(type, memories->leaves);
    for (size_t i = 0; i < type->leaf_count; i++)
      memories->record_bytes += shape_bytes(&memories->leaves[i]->shape);
    bool holds = (double)(memories->record_bytes + type->leaf_count * sizeof(Value)) *
                     (double)client_count <=
                 HELD_BYTES;
    if (holds) memories->held = memory_allocate(client_count, sizeof(Value *), error);
    if (holds == (memories->held != NULL) &&
        ((holds && path == NULL) || open_file(memories, path, error)))
      return memories;
  }
  memories_destroy(memories);
  return NULL;
}

static void drop_held(Memories *memories) {
  for (size_t i = 0; memories->held != NULL && i < memories->client_count; i++) {
    value_release(memories->held[i]);
    memories->held[i] = NULL;
  }
}

void memories_destroy(Memories *memories) {
  if (memories == NULL) return;
  drop_held(memories);
  memory_free((void *)memories->held);
  if (memories->file >= 0) close(memories->file);
  for (size_t i = 0; i < KEPT_CHECKPOINTS; i++) memory_free(memories->kept[i]);
  memory_free(memories->current);
  memory_free(memories->free_slots.items);
  memory_free(memories->path);
  memory_free(memories->leaves);
  value_release(memories->first);
  memory_free(memories);
}

static off_t slot_offset(const Memories *memories, uint32_t slot) {
  return (off_t)((slot - 1) * memories->record_bytes);
}

/* Moves the bytes to or from the file, and steps past them. */
static bool transfer(const Memories *memories, off_t *offset, char *bytes, size_t byte_count,
                     bool writing, Error *error) {
  for (size_t done = 0; done < byte_count;) {
    ssize_t count = writing ? pwrite(memories->file, bytes + done, byte_count - done, *offset)
                            : pread(memories->file, bytes + done, byte_count - done, *offset);
    if (count == 0) return fail(error, HANSA_DATA_ERROR, "'%s' is cut short", memories->path);
    if (count < 0 && errno != EINTR)
      return fail_file(writing ? "write" : "read", memories->path, error);
    done += count > 0 ? (size_t)count : 0;
    *offset += count > 0 ? count : 0;
  }
  return true;
}

static bool transfer_leaves(const Memories *memories, uint32_t slot, Value *memory, bool writing,
                            Error *error) {
  Value **leaves = memory_resize(NULL, memories->type->leaf_count, sizeof(Value *), error);
  bool ok = leaves != NULL;
  if (ok) value_leaves(memory, memories->type, leaves);
  off_t offset = slot_offset(memories, slot);
  for (size_t i = 0; ok && i < memories->type->leaf_count; i++)
    ok = transfer(memories, &offset, leaves[i]->data, shape_bytes(&memories->leaves[i]->shape),
                  writing, error);
  memory_free((void *)leaves);
  return ok;
}

/* `record` is room for one. */
static bool checksum(const Memories *memories, uint32_t slot, char *record, uint32_t *sum,
                     Error *error) {
  off_t offset = slot_offset(memories, slot);
  if (!transfer(memories, &offset, record, memories->record_bytes, false, error)) return false;
  *sum = (uint32_t)crc32_z(0, (const Bytef *)record, memories->record_bytes);
  return true;
}

Value *memories_load(const Memories *memories, uint32_t client, Error *error) {
  if (memories->held != NULL && memories->held[client] != NULL)
    return value_retain(memories->held[client]);
  uint32_t slot = memories->current[client].slot;
  if (slot == 0) return value_retain(memories->first);
  Value **leaves = memory_resize(NULL, memories->type->leaf_count, sizeof(Value *), error);
  if (leaves == NULL) return NULL;
  for (size_t i = 0; i < memories->type->leaf_count; i++)
    leaves[i] = value_tensor(&memories->leaves[i]->shape, error);
  Value *memory = value_from_leaves(memories->type, leaves, error);
  memory_free((void *)leaves);
  if (memory == NULL || transfer_leaves(memories, slot, memory, false, error)) return memory;
  value_release(memory);
  return NULL;
}

static bool store(Memories *memories, Value *memory, MemoryEntry *entry, Error *error) {
  entry->slot = memories->free_slots.count > 0
                    ? memories->free_slots.items[--memories->free_slots.count]
                    : ++memories->slot_count;
  return transfer_leaves(memories, entry->slot, memory, true, error);
}

/* A slot that an older checkpoint shares with the current table is in the newest one too. */
static bool is_unsaved(const Memories *memories, size_t client) {
  uint32_t slot = memories->current[client].slot;
  return slot != 0 && (memories->kept[0] == NULL || memories->kept[0][client].slot != slot);
}

static void replace_record(Memories *memories, size_t client, MemoryEntry written) {
  if (is_unsaved(memories, client))
    memories->free_slots.items[memories->free_slots.count++] = memories->current[client].slot;
  memories->current[client] = written;
}

static bool hold(Memories *memories, const uint32_t *cohort, size_t count, const Value *values,
                 Error *error) {
  Value **members = memory_allocate(count, sizeof *members, error);
  bool ok = members != NULL;
  for (size_t i = 0; ok && i < count; i++)
    ok = (members[i] = value_member(values, i, error)) != NULL;
  for (size_t i = 0; members != NULL && i < count; i++) {
    value_release(ok ? memories->held[cohort[i]] : members[i]);
    if (ok) memories->held[cohort[i]] = members[i];
  }
  memory_free((void *)members);
  return ok;
}

bool memories_commit(Memories *memories, const uint32_t *cohort, size_t count, const Value *values,
                     Error *error) {
  if (memories->held != NULL) return hold(memories, cohort, count, values, error);
  MemoryEntry *written = memory_allocate(count, sizeof *written, error);
  bool ok = written != NULL &&
            list_reserve(&memories->free_slots, memories->free_slots.count + count, error);
  for (size_t i = 0; ok && i < count; i++) {
    Value *memory = value_member(values, i, error);
    ok = memory != NULL && store(memories, memory, &written[i], error);
    value_release(memory);
  }
  for (size_t i = 0; ok && i < count; i++) replace_record(memories, cohort[i], written[i]);
  memory_free(written);
  return ok;
}

static bool store_held(Memories *memories, size_t client, Error *error) {
  MemoryEntry written = {0};
  if (memories->held == NULL || memories->held[client] == NULL) return true;
  if (!list_reserve(&memories->free_slots, memories->free_slots.count + 1, error) ||
      !store(memories, memories->held[client], &written, error))
    return false;
  replace_record(memories, client, written);
  return true;
}

/* Most records are replaced before a checkpoint, so only now are they given checksums. */
const MemoryEntry *memories_flush(Memories *memories, Error *error) {
  char *record = memory_resize(NULL, memories->record_bytes + 1, 1, error);
  bool ok = record != NULL;
  for (size_t i = 0; ok && i < memories->client_count; i++) {
    MemoryEntry *entry = &memories->current[i];
    ok = store_held(memories, i, error) &&
         (!is_unsaved(memories, i) ||
          checksum(memories, entry->slot, record, &entry->checksum, error));
  }
  memory_free(record);
  ok = ok && (fsync(memories->file) == 0 || fail_file("write", memories->path, error));
  return ok ? memories->current : NULL;
}

bool memories_verify(const Memories *memories, const MemoryEntry *table, Error *error) {
  char *record = memory_resize(NULL, memories->record_bytes + 1, 1, error);
  bool ok = record != NULL;
  uint32_t sum = 0;
  for (const MemoryEntry *entry = table; ok && entry < table + memories->client_count; entry++)
    ok = entry->slot == 0 ||
         (checksum(memories, entry->slot, record, &sum, error) &&
          (sum == entry->checksum ||
           fail(error, HANSA_DATA_ERROR, "a client's record in '%s' is damaged", memories->path)));
  memory_free(record);
  return ok;
}

static bool find_free_slots(Memories *memories, Error *error) {
  for (size_t i = 0; i < memories->client_count; i++)
    if (memories->current[i].slot > memories->slot_count)
      memories->slot_count = memories->current[i].slot;
  bool *used = memory_allocate((size_t)memories->slot_count + 1, sizeof *used, error);
  bool ok = used != NULL;
  for (size_t age = 0; ok && age < KEPT_CHECKPOINTS && memories->kept[age] != NULL; age++)
    for (size_t i = 0; i < memories->client_count; i++) used[memories->kept[age][i].slot] = true;
  memories->free_slots.count = 0;
  for (uint32_t slot = memories->slot_count; ok && slot > 0; slot--)
    ok = used[slot] || list_push(&memories->free_slots, slot, error);
  memory_free(used);
  return ok;
}

bool memories_keep(Memories *memories, const MemoryEntry *table, Error *error) {
  MemoryEntry *copy = memory_allocate(memories->client_count, sizeof *copy, error);
  if (copy == NULL) return false;
  memcpy(copy, table, memories->client_count * sizeof *copy);
  memcpy(memories->current, copy, memories->client_count * sizeof *copy);
  drop_held(memories);
  memory_free(memories->kept[KEPT_CHECKPOINTS - 1]);
  memmove(memories->kept + 1, memories->kept, (KEPT_CHECKPOINTS - 1) * sizeof *memories->kept);
  memories->kept[0] = copy;
  return find_free_slots(memories, error);
}
