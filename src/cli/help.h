/* Help, made from the library's tables of commands and options. */
#ifndef HANSA_CLI_HELP_H
#define HANSA_CLI_HELP_H

#include <stdio.h>

#include "hansa.h"

extern const char help_purpose[];
extern const HansaOption help_json_option;

void help_overview(FILE *out);
/* The command exists. If it has many options, the rare ones are only named, unless asked for. */
void help_command(const char *name, bool describe_all);

/* NULL if the command has none of that name. */
const HansaOption *help_find_option(const char *command, const char *name, size_t *index);

#endif
