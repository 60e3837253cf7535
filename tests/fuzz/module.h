/* Stands in for the gRPC module, so that no socket is opened. The linker puts it in that place. */
#ifndef HANSA_TESTS_FUZZ_MODULE_H
#define HANSA_TESTS_FUZZ_MODULE_H

#include "service/methods.h"

/* A target sets its `serve`, or its transport's `call`. Its certifier has no cryptography: a key, a
 * request or a certificate is KIND:HOLDER, and the fingerprint is the digest of HOLDER. */
extern RemoteModule fuzz_module;
/* The holder of the next key. */
extern const char *fuzz_key_holder;

#endif
