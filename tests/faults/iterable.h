/* No job has an iterable, so this calls a program on one. */
#ifndef HANSA_TESTS_FAULTS_ITERABLE_H
#define HANSA_TESTS_FAULTS_ITERABLE_H

#include "hansa.h"

/* The program's entry point takes an int32*. It gives its result as JSON, for hansa_free. */
HansaStatus call_on_iterable(const char *path, char **out, HansaError *error);

#endif
