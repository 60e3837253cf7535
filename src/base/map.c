#include "base/map.h"

#include <sodium/crypto_shorthash_siphash24.h>
#include <string.h>

#include "base/memory.h"

/* An address is stored as a key of no bytes, whose hash is one-to-one. */
typedef struct MapEntry {
  uint64_t hash;
  const void *bytes;
  size_t length;
  void *value;
} MapEntry;

uint64_t hash_bytes(const void *bytes, size_t length) {
  static const unsigned char key[crypto_shorthash_siphash24_KEYBYTES] = {0};
  unsigned char digest[crypto_shorthash_siphash24_BYTES];
  crypto_shorthash_siphash24(digest, length > 0 ? bytes : key, length, key);
  uint64_t hash = 0;
  for (size_t i = 0; i < sizeof digest; i++) hash |= (uint64_t)digest[i] << (8 * i);
  return hash;
}

static uint64_t hash_address(const void *address) {
  uint64_t hash = (uint64_t)(uintptr_t)address * UINT64_C(0x9E3779B97F4A7C15);
  return hash ^ (hash >> 32);
}

/* The entry that holds the key, or the empty one where it belongs. */
static MapEntry *find(const Map *map, const MapEntry *key) {
  for (size_t at = key->hash;; at++) {
    MapEntry *entry = &map->entries[at & (map->capacity - 1)];
    if (entry->value == NULL) return entry;
    if (entry->hash == key->hash && entry->length == key->length &&
        (key->length == 0 || memcmp(entry->bytes, key->bytes, key->length) == 0))
      return entry;
  }
}

static bool grow(Map *map, Error *error) {
  Map grown = {.count = map->count, .capacity = map->capacity > 0 ? 2 * map->capacity : 16};
  grown.entries = memory_allocate(grown.capacity, sizeof *grown.entries, error);
  if (grown.entries == NULL) return false;
  for (size_t i = 0; i < map->capacity; i++)
    if (map->entries[i].value != NULL) *find(&grown, &map->entries[i]) = map->entries[i];
  memory_free(map->entries);
  *map = grown;
  return true;
}

static bool put(Map *map, MapEntry fresh, Error *error) {
  MapEntry *entry = map->capacity > 0 ? find(map, &fresh) : NULL;
  if (entry == NULL || entry->value == NULL) {
    if (entry == NULL || 4 * map->count >= 3 * map->capacity) {
      if (!grow(map, error)) return false;
      entry = find(map, &fresh);
    }
    map->count++;
  }
  *entry = fresh;
  return true;
}

void *map_get(const Map *map, const void *address) {
  return map->count > 0 ? find(map, &(MapEntry){.hash = hash_address(address)})->value : NULL;
}

bool map_put(Map *map, const void *address, void *value, Error *error) {
  return put(map, (MapEntry){.hash = hash_address(address), .value = value}, error);
}

void *map_get_bytes(const Map *map, const void *bytes, size_t length) {
  if (map->count == 0) return NULL;
  return find(map, &(MapEntry){hash_bytes(bytes, length), bytes, length, NULL})->value;
}

bool map_put_bytes(Map *map, const void *bytes, size_t length, void *value, Error *error) {
  return put(map, (MapEntry){hash_bytes(bytes, length), bytes, length, value}, error);
}

void map_destroy(Map *map) {
  memory_free(map->entries);
  *map = (Map){0};
}
