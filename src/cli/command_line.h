/* The whole command line as a function. The Python package loads it too, to lend it an engine. */
#ifndef HANSA_CLI_COMMAND_LINE_H
#define HANSA_CLI_COMMAND_LINE_H

#include "hansa.h"

/* Takes main's arguments and gives its status. `equip` may be NULL, or is given the new job. */
HANSA_API int command_line_run(int count, char **words, void (*equip)(HansaJob *job));

#endif
