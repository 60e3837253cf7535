#include "runs/checkpoint.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "programs/digest.h"
#include "programs/model_file.h"

/* No path of a state's leaf has a space in it. */
static const char table_name[] = "client memory";

typedef LIST(size_t) Rounds;

static Label file_name(size_t round) {
  Label name;
  snprintf(name.text, sizeof name.text, "round-%06zu.safetensors", round);
  return name;
}

static int newest_first(const void *first, const void *second) {
  size_t a = *(const size_t *)first, b = *(const size_t *)second;
  return (a < b) - (a > b);
}

static bool list_rounds(const char *folder, Rounds *rounds, Error *error) {
  DIR *listing = opendir(folder);
  if (listing == NULL) return fail_file("open", folder, error);
  bool ok = true;
  for (const struct dirent *entry; ok && (entry = readdir(listing)) != NULL;) {
    size_t round = strtoul(entry->d_name + strcspn(entry->d_name, "0123456789"), NULL, 10);
    if (strcmp(entry->d_name, file_name(round).text) == 0) ok = list_push(rounds, round, error);
  }
  closedir(listing);
  if (rounds->count > 1) qsort(rounds->items, rounds->count, sizeof(size_t), newest_first);
  return ok;
}

/* The new checkpoint's name reaches the disk before any old one leaves it. Those after the round
 * are damaged ones that a resumed run passed over. */
static bool prune(const char *folder, size_t round, Error *error) {
  Rounds rounds = {0};
  int handle = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  bool ok = ((handle >= 0 && fsync(handle) == 0) || fail_file("write", folder, error)) &&
            list_rounds(folder, &rounds, error);
  for (size_t i = 0, kept = 0; ok && i < rounds.count; i++)
    if (rounds.items[i] > round || ++kept > KEPT_CHECKPOINTS)
      ok = unlinkat(handle, file_name(rounds.items[i]).text, 0) == 0 ||
           fail_file("remove an old checkpoint from", folder, error);
  if (handle >= 0) close(handle);
  memory_free(rounds.items);
  return ok;
}

static Shape table_shape(const Training *training) {
  size_t rows = training->saved_memories != NULL ? training->clients.dataset->client_count : 0;
  return (Shape){DTYPE_UINT32, 2, {(int64_t)rows, sizeof(MemoryEntry) / sizeof(uint32_t)}};
}

/* A checkpoint holds the state, or a pair of the state and the best model. */
static const Type *saved_type(const Training *training, Error *error) {
  const TrainingProgram *program = training->program;
  return training->best == NULL
             ? program->state
             : type_pair(program->compilation.builder.types, program->state, program->model, error);
}

static Value *saved_value(const Training *training, Error *error) {
  Value *state = value_retain(training->state);
  return training->best == NULL ? state : value_tuple(error, state, value_retain(training->best));
}

/* Takes the value. */
static void restore_value(Training *training, Value *saved) {
  value_release(training->state);
  training->state = value_retain(training->best == NULL ? saved : saved->items[0]);
  if (training->best != NULL) {
    value_release(training->best);
    training->best = value_retain(saved->items[1]);
  }
  value_release(saved);
}

static bool write_file(const char *path, const Training *training, const MemoryEntry *table,
                       Error *error) {
  Arena arena = {0};
  const Type *type = saved_type(training, error);
  Value *value = type != NULL ? saved_value(training, error) : NULL;
  NamedTensor *tensors = value != NULL ? tensors_of(value, type, &arena, error) : NULL;
  bool ok = tensors != NULL;
  if (ok) {
    size_t count = type->leaf_count + 1;
    tensors[count - 1] = (NamedTensor){table_name, table_shape(training), table};
    Digest checksum = digest_tensors(tensors, count);
    Label name = file_name(training->round);
    Metadatum metadata[] = {tensors_version, {"name", name.text}, {"checksum", checksum.text}};
    ok = safetensors_write(path, &(Safetensors){tensors, count, metadata, COUNT_OF(metadata)},
                           error);
  }
  value_release(value);
  arena_destroy(&arena);
  return ok;
}

bool checkpoint_save(const char *folder, Training *training, Error *error) {
  static const MemoryEntry no_table;
  Memories *memories = training->saved_memories;
  const MemoryEntry *table = memories != NULL ? memories_flush(memories, error) : &no_table;
  char *path = table != NULL ? file_join(folder, file_name(training->round).text, error) : NULL;
  bool ok = path != NULL && write_file(path, training, table, error) &&
            prune(folder, training->round, error) &&
            (memories == NULL || memories_keep(memories, table, error));
  memory_free(path);
  if (ok) training_note_checkpoint(training);
  return ok;
}

typedef struct {
  size_t round;
  Value *state;
  const MemoryEntry *table;
} Saved;

static bool says(const Safetensors *file, const char *key, const char *value) {
  const char *found = safetensors_metadata(file, key);
  return found != NULL && strcmp(found, value) == 0;
}

static bool read_file(const char *path, const Training *training, Arena *arena, Saved *saved,
                      Error *error) {
  Safetensors file;
  if (!safetensors_read(path, arena, &file, error) || !tensors_check_version(path, &file, error))
    return false;
  const NamedTensor *table = safetensors_find(&file, table_name);
  Shape shape = table_shape(training);
  if (!says(&file, "checksum", digest_tensors(file.tensors, file.tensor_count).text) ||
      !says(&file, "name", file_name(saved->round).text) || table == NULL ||
      !shape_equal(&table->shape, &shape))
    return fail(error, HANSA_DATA_ERROR, "'%s' does not match its checksum or its name", path);
  saved->table = table->bytes;
  Memories *memories = training->saved_memories;
  if (memories != NULL && !memories_verify(memories, saved->table, error)) return false;

  NamedTensor *rest = arena_copy(arena, file.tensors, file.tensor_count, sizeof *rest, error);
  if (rest == NULL) return false;
  rest[table - file.tensors] = rest[--file.tensor_count];
  file.tensors = rest;
  const Type *type = saved_type(training, error);
  return type != NULL && (saved->state = tensors_to_value(path, &file, type, error)) != NULL;
}

/* Fills `whole`, newest first. */
static bool read_whole(const char *folder, const Rounds *rounds, const Training *training, Job *job,
                       Arena *arena, Saved whole[KEPT_CHECKPOINTS], Error *error) {
  for (size_t i = 0, count = 0; i < rounds->count && count < KEPT_CHECKPOINTS; i++) {
    Error damage = {0};
    char *path = file_join(folder, file_name(rounds->items[i]).text, &damage);
    whole[count].round = rounds->items[i];
    if (path != NULL && read_file(path, training, arena, &whole[count], &damage))
      count++;
    else if (count == 0)
      job_say(job, HANSA_EVENT_WARNING, "the checkpoint of round %zu cannot be used: %s",
              rounds->items[i], damage.message);
    memory_free(path);
    if (damage.status == HANSA_NO_MEMORY) return *error = damage, false;
  }
  if (rounds->count == 0 || whole[0].state != NULL) return true;
  error_set(error, HANSA_DATA_ERROR, "no checkpoint in '%s' can be used", folder);
  return fail_hint(error, "restore one from a backup, or remove that folder to start from round 1");
}

bool checkpoint_restore(const char *folder, Training *training, Job *job, Error *error) {
  Arena arena = {0};
  Rounds rounds = {0};
  Saved whole[KEPT_CHECKPOINTS] = {0};
  Memories *memories = training->saved_memories;
  bool ok = list_rounds(folder, &rounds, error) &&
            read_whole(folder, &rounds, training, job, &arena, whole, error);
  for (size_t age = KEPT_CHECKPOINTS; age-- > 0;) {
    if (whole[age].state == NULL) continue;
    restore_value(training, whole[age].state);
    training->round = whole[age].round;
    training_note_checkpoint(training);
    ok = ok && (memories == NULL || memories_keep(memories, whole[age].table, error));
  }
  memory_free(rounds.items);
  arena_destroy(&arena);
  return ok;
}
