/* A program that embeds Hansa, and so uses only hansa.h. Any failure that is not asked for fails
 * the test. What it makes lasts until host_close. */
#ifndef HANSA_TESTS_API_HOST_H
#define HANSA_TESTS_API_HOST_H

#include <criterion/criterion.h>
#include <string.h>

#include "hansa.h"

extern HansaRuntime *runtime;
extern HansaError host_error;

#define must(call) cr_assert_eq(call, HANSA_OK, "%s", host_error.message)
#define expect_refusal(call, status, words)                                                        \
  do {                                                                                             \
    cr_expect_eq(call, status, "%s", host_error.message);                                          \
    cr_expect_not_null(strstr(host_error.message, words), "%s", host_error.message);               \
  } while (0)

void host_open(void);
void host_close(void);
/* Ends all that was made but the runtime. */
void host_clear(void);

HansaValue *kept(HansaValue *value);
const HansaType *type_of(const char *text);
HansaValue *value_of(const char *type, const char *json);
const char *json_of(HansaValue *value, const HansaType *type);
/* The function `main` of that source. */
HansaValue *compile(const char *source);
HansaValue *compile_named(const char *source, const char *name);
HansaContext *context_of(HansaContextOptions options);
HansaValue *argument_for(HansaValue *computation, const char *json);
/* JSON in, and JSON out. */
const char *invoke(HansaContext *context, HansaValue *computation, const char *json);
const char *sizes_of(HansaContext *context);

#endif
