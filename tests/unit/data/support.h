/* Files for a test to load, in a folder that is removed when the test ends. */
#ifndef HANSA_TESTS_DATA_SUPPORT_H
#define HANSA_TESTS_DATA_SUPPORT_H

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "data/dataset.h"

#define NAMES(...)                                                                                 \
  { (const char *const[]){__VA_ARGS__}, COUNT_OF(((const char *const[]){__VA_ARGS__})) }
#define assert_near(actual, expected, margin)                                                      \
  cr_assert(fabs((double)(actual) - (expected)) <= (margin), "%.9g is not %.9g", (double)(actual), \
            (double)(expected))

/* For a suite's .init and .fini. Tests run inside the folder. */
void data_test_start(void);
void data_test_end(void);

/* Each returns the path. One that ends in .gz is compressed. */
const char *write_bytes(const char *path, const void *bytes, size_t length);
const char *write_text(const char *path, const char *text);
const char *write_npy(const char *path, const char *descr, const char *shape, const void *bytes,
                      size_t length);
/* Skips the test if the project's reference data is not beside the source. */
const char *shared_data(const char *name);

/* The data set lasts until the test ends. */
const Dataset *load(DataOptions options);
/* The load must fail with this in its message or its hint. */
void refuse(DataOptions options, const char *expected);
/* Whether the last load warned of this. */
bool warned(const char *expected);

const float *features_at(const Dataset *dataset, const Rows *rows, size_t position);
int32_t class_at(const Rows *rows, size_t position);
/* The same clients, with the same rows, bit for bit. */
void assert_same_data(const Dataset *a, const Dataset *b, const char *context);

#endif
