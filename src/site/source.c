#include "site/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/map.h"
#include "base/memory.h"

enum { FEWEST_LINES = 10, HASH_DIGITS = 16 };

static const char file_name[] = "source.txt";

/* Counts in `repeats` how often each line of the sample has come again. */
static void sample_line(DataSource *source, size_t *repeats, const char *line) {
  uint64_t hash = hash_bytes(line, strcspn(line, "\r\n"));
  size_t place = source->sample_count;
  while (place > 0 && source->sample[place - 1] >= hash) place--;
  if (place < source->sample_count && source->sample[place] == hash) {
    repeats[place]++;
  } else if (place < SAMPLE_LINES) {
    source->sample_count += source->sample_count < SAMPLE_LINES;
    for (size_t i = source->sample_count - 1; i > place; i--)
      source->sample[i] = source->sample[i - 1], repeats[i] = repeats[i - 1];
    source->sample[place] = hash, repeats[place] = 0;
  }
}

bool source_describe(const char *path, DataSource *source) {
  *source = (DataSource){0};
  if (realpath(path, source->path) == NULL) return false;
  /* A folder of arrays is known by its labels. */
  FILE *file = fopen(file_path(path, "y.npy").text, "rbe");
  if (file == NULL && (file = fopen(path, "rbe")) == NULL) return false;
  Hash hash;
  hash_begin(&hash);
  size_t room = 0, repeats[SAMPLE_LINES] = {0}, repeated = 0;
  char *line = NULL;
  for (ssize_t length; (length = getline(&line, &room, file)) > 0;) {
    hash_add(&hash, line, (size_t)length);
    sample_line(source, repeats, line);
  }
  free(line);
  fclose(file);
  if (source->sample_count == 0) hash_add_text(&hash, source->path);
  source->contents = hash_finish(&hash);
  /* Where lines repeat within a file, other people's lines would be the same by chance. */
  for (size_t i = 0; i < source->sample_count; i++) repeated += repeats[i] > 0;
  if (8 * repeated > source->sample_count) source->sample_count = 0;
  return true;
}

bool source_read(const char *state, DataSource *source) {
  *source = (DataSource){0};
  size_t length, limit = sizeof *source + (size_t)SAMPLE_LINES * HASH_DIGITS;
  char *text = file_read(file_path(state, file_name).text, limit, &length, &(Error){0});
  char *at = text != NULL && length > sizeof(Digest) ? text + sizeof(Digest) : NULL;
  while (at != NULL && *at == ' ' && source->sample_count < SAMPLE_LINES)
    source->sample[source->sample_count++] = strtoull(at, &at, 16);
  bool is_whole = at != NULL && *at == '\n';
  if (is_whole) {
    memcpy(source->contents.text, text, sizeof(Digest) - 1);
    snprintf(source->path, sizeof source->path, "%s", at + 1);
  }
  memory_free(text);
  return is_whole;
}

bool source_write(const char *state, const DataSource *source, Error *error) {
  Text text = {0};
  text_add(&text, "%s\n", source->contents.text);
  for (size_t i = 0; i < source->sample_count; i++) text_add(&text, " %" PRIx64, source->sample[i]);
  text_add(&text, "\n%s", source->path);
  return file_replace_text(file_path(state, file_name).text, &text, error);
}

bool source_overlaps(const DataSource *first, const DataSource *second) {
  size_t i = 0, j = 0, shared = 0;
  while (i < first->sample_count && j < second->sample_count) {
    uint64_t a = first->sample[i], b = second->sample[j];
    shared += a == b, i += a <= b, j += b <= a;
  }
  /* Up to where one sample ends, each has every line of its file that has so low a hash. */
  return strcmp(first->contents.text, second->contents.text) == 0 ||
         (shared >= FEWEST_LINES && 2 * shared > (i < j ? i : j));
}
