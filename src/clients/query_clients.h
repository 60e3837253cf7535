/* Presents a table's cells to the queries of library/statistics/analytics.hansa as a value at
 * CLIENTS, either as rows of numbers or as counted keys. */
#ifndef HANSA_CLIENTS_QUERY_CLIENTS_H
#define HANSA_CLIENTS_QUERY_CLIENTS_H

#include "data/dataset.h"
#include "data/table/observations.h"
#include "values/value.h"

enum { KEY_SEPARATOR = 0x1F };

typedef struct {
  const char *group, *key;
  int64_t count;
} KeyCount;

enum { LONGEST_KEY = 1000 };

/* What one client's keys are like, as numbers that add up. The first few say, with a 1, which power
 * of two of limbs would hold its longest. */
enum { FACT_LENGTHS = 10, FACT_HAS_WORDS = FACT_LENGTHS, FACT_HAS_MANY, FACT_COUNT };

/* It must not move while a value made from it lives. */
typedef struct {
  const Dataset *dataset;
  const Observations *observations;
  bool with_group, with_key; /* what a key is made of; both are joined by KEY_SEPARATOR */
  bool in_any_order;         /* otherwise the commonest keys come first */
  size_t limb_count;         /* of four bytes each */
  const uint32_t *places;    /* for rows: each group's number, or NO_LEVEL to leave it out */
} QueryClients;

/* {<int64[?,limbs],int64[?]>}@CLIENTS */
const Type *key_clients_type(Types *types, size_t limb_count, Error *error);
Value *key_clients(QueryClients *clients, Error *error);
/* One such client, from its distinct keys. Of `how`, only what makes a key is read. */
Value *keys_pack(const QueryClients *how, const KeyCount *keys, size_t count, Error *error);
/* The greater of `least` and the length of the longest text. */
size_t texts_longest(const char *const *texts, size_t count, size_t least);
bool texts_are_numbers(const char *const *texts, size_t count);
size_t levels_longest(const Levels *levels);
void keys_describe(const Levels *keys, size_t longest_bytes, int64_t facts[FACT_COUNT]);
/* Writes the text of such a key, which takes up to 4 * limb_count + 1 bytes. */
void key_text(const int64_t *limbs, size_t limb_count, char *text);

/* {<group=int32[?],whole=int64[?],rest=float64[?]>}@CLIENTS */
const Type *row_clients_type(Types *types, Error *error);
Value *row_clients(QueryClients *clients, Error *error);

#endif
