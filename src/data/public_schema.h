/* The file behind --schema: what is public about each column. docs/privacy.md has its layout. */
#ifndef HANSA_DATA_PUBLIC_SCHEMA_H
#define HANSA_DATA_PUBLIC_SCHEMA_H

#include "data/dataset.h"

typedef struct {
  Column column; /* a number or a category */
  double low, high;
  bool is_whole; /* both bounds are written with no decimal point */
} PublicColumn;

typedef struct {
  PublicColumn *columns;
  size_t count;
} PublicSchema;

bool public_schema_read(const char *path, Arena *arena, PublicSchema *schema, Error *error);
/* In place of a path, this very pointer stands for a schema with no columns. */
extern const char public_schema_empty[];
/* NULL if it has none of that name, or the name is NULL. */
const PublicColumn *public_schema_find(const PublicSchema *schema, const char *name);
/* Gives an empty data set its label and columns, from options->schema. */
bool public_schema_apply(const DataOptions *options, Dataset *dataset, Error *error);

#endif
