/* Hash maps. One map is keyed either by address or by bytes, never both. */
#ifndef HANSA_BASE_MAP_H
#define HANSA_BASE_MAP_H

#include <stdint.h>

#include "base/error.h"

/* Start from {0}. Values are never NULL. Replacing a value cannot fail. */
typedef struct {
  struct MapEntry *entries;
  size_t count, capacity;
} Map;

void *map_get(const Map *map, const void *address);
bool map_put(Map *map, const void *address, void *value, Error *error);
void *map_get_bytes(const Map *map, const void *bytes, size_t length);
/* Borrows the bytes, which must outlive the map. */
bool map_put_bytes(Map *map, const void *bytes, size_t length, void *value, Error *error);
void map_destroy(Map *map);

/* SipHash-2-4 under a fixed key: the same on every machine and in every release. */
uint64_t hash_bytes(const void *bytes, size_t length);

#endif
