/* Checks that clients' data reaches a program's results only through a private sum. */
#ifndef HANSA_COMPILER_MECHANISM_H
#define HANSA_COMPILER_MECHANISM_H

#include "ir/builder.h"

typedef enum { UNIT_CLIENT, UNIT_EXAMPLE } PrivacyUnit;

/* Gaussian noise of that deviation, `count` times, on sums that one unit moves by at most 1. */
typedef struct {
  double deviation, count;
  double rate; /* of the Poisson sample of examples; 1 for clients */
} Mechanism;

/* Start from {0}, and end with memory_free(items). */
typedef LIST(Mechanism) Mechanisms;

typedef struct {
  PrivacyUnit unit;
  size_t exempt; /* a field of the result that is not checked, or SIZE_MAX */
  /* For examples, against an author who is not trusted: also refuses whatever could fail on some
   * rows and not on others, and noise in float64. */
  bool is_strict;
  int64_t class_count; /* with that, every int32 of a batch is a label below this */
  /* For clients: the server may see only sums whose noise they have shared, whatever it keeps. */
  bool distrusts_server;
} Demands;

/* Lists what one call spends, or fails with the path. For examples, every sequence at the clients
 * is data, and whatever else they hold is public, and so must be their results. */
bool mechanism_check(Builder *builder, const Node *lambda, Demands demands, Mechanisms *mechanisms);

#endif
