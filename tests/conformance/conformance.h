/* One check for each file of vectors. A check that fails says why in the builder's error. */
#ifndef HANSA_TESTS_CONFORMANCE_H
#define HANSA_TESTS_CONFORMANCE_H

#include "base/threads/pool.h"
#include "formats/json_value.h"
#include "ir/builder.h"

typedef struct {
  json_object *json;
  Builder *builder;
  Error *error;
  Pool *pool;
} Case;

bool check_type(Case *test);
bool check_assignability(Case *test);
bool check_cardinalities(Case *test);
bool check_intrinsic(Case *test);
bool check_computation(Case *test);

static inline json_object *case_member(const Case *test, const char *key) {
  return json_object_object_get(test->json, key);
}
/* Empty if it is absent. */
const char *case_text(const Case *test, const char *key);
const Type *case_type(const Case *test, const char *key);
/* The bytes of "hex", in the builder's arena. */
String case_bytes(const Case *test);

/* Takes the text. */
bool expect_text(const Case *test, Text *found, const char *key);
bool expect_type(const Case *test, const Type *found, const char *key);
/* Takes the bytes; NULL fails. */
bool expect_bytes(const Case *test, char *found, size_t length);
/* The distinct intrinsics in the node must be those of "uris". */
bool expect_uris(const Case *test, const Node *node);
/* For a case that must be refused: clears the error if it was. */
bool expect_refusal(const Case *test, bool refused);

#endif
