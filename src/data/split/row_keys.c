#include "data/split/row_keys.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  uint64_t hash;
  uint32_t row;
} Hashed;

static uint64_t mix(uint64_t hash, const void *bytes, size_t length) {
  unsigned char key[crypto_shorthash_KEYBYTES] = {0};
  memcpy(key, &hash, sizeof hash);
  crypto_shorthash((unsigned char *)&hash, bytes, length, key);
  return hash;
}

static uint64_t mix_text(uint64_t hash, const char *text) { return mix(hash, text, strlen(text)); }

/* A word's code depends on the rows before it, so its text stands for it. */
static uint64_t mix_cells(uint64_t hash, const Table *table, size_t row) {
  for (size_t slot = 0; slot < table->stored.count; slot++) {
    Cell cell = table->cells.items[row * table->stored.count + slot];
    hash =
        cell_is_number(cell) || cell_is_missing(cell)
            ? mix(hash, &cell, sizeof cell)
            : mix_text(hash, table->stored.items[slot]->stored.words.texts.items[cell_word(cell)]);
  }
  return hash;
}

static uint64_t hash_row(const DataRequest *request, const Table *table, const Examples *examples,
                         size_t row) {
  const SiteLimits *site = request->options->site;
  uint64_t hash = 0;
  if (site != NULL || examples->owners.count > 0)
    hash =
        mix_text(hash, site != NULL ? site->name
                                    : examples->clients.texts.items[examples->owners.items[row]]);
  if (examples->labels.count > 0)
    hash = mix(hash, examples->labels.items + row * examples->label_width,
               examples->label_width * sizeof(Cell));
  for (size_t i = 0; i < examples->batch->count; i++) {
    if (examples->plain[i].count == 0) continue;
    size_t size = shape_bytes(&examples->batch->items[i].row);
    hash = mix(hash, examples->plain[i].items + row * size, size);
  }
  if (row < examples->text_ends.count) {
    size_t start = row > 0 ? examples->text_ends.items[row - 1] : 0;
    return mix(hash, examples->characters.items + start, examples->text_ends.items[row] - start);
  }
  if (table->columns != NULL) return mix_cells(hash, table, row);
  if (examples->features == NULL) return hash;
  size_t width = shape_elements(&examples->example);
  return mix(hash, examples->features + row * width, width * sizeof(float));
}

static int by_hash(const void *first, const void *second) {
  const Hashed *a = first, *b = second;
  return a->hash != b->hash ? (a->hash > b->hash) - (a->hash < b->hash)
                            : (a->row > b->row) - (a->row < b->row);
}

/* Equal rows are numbered, so that they need not stay together. As they cannot be told apart, one
 * more of them is always the last. */
RandomKey *row_keys_create(const DataRequest *request, const Table *table, const Examples *examples,
                           Error *error) {
  Hashed *rows = memory_allocate(examples->count, sizeof *rows, error);
  RandomKey *keys = rows != NULL ? memory_allocate(examples->count, sizeof *keys, error) : NULL;
  if (keys == NULL) return memory_free(rows), NULL;
  for (uint32_t row = 0; row < examples->count; row++)
    rows[row] = (Hashed){hash_row(request, table, examples, row), row};
  qsort(rows, examples->count, sizeof *rows, by_hash);
  for (size_t i = 0, copy = 0; i < examples->count; i++) {
    copy = i > 0 && rows[i - 1].hash == rows[i].hash ? copy + 1 : 0;
    keys[rows[i].row] = random_fold(random_key(rows[i].hash), copy);
  }
  memory_free(rows);
  return keys;
}
