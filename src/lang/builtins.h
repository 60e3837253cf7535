/* How built-in functions are listed. */
#ifndef HANSA_LANG_BUILTINS_H
#define HANSA_LANG_BUILTINS_H

#include "lang/workspace.h"

#define BUILTIN(text, body, ...)                                                                   \
  {                                                                                                \
    .name = (text), .signature = (const Parameter[]){__VA_ARGS__},                                 \
    .parameter_count = COUNT_OF(((const Parameter[]){__VA_ARGS__})), .run = (body)                 \
  }

/* Each ends with a function that has no name. */
extern const Function list_functions[], process_functions[];

#endif
