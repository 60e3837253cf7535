/* Help, made from the library's tables of commands and options. */
#ifndef HANSA_CLI_HELP_H
#define HANSA_CLI_HELP_H

#include <stdio.h>

#include "hansa.h"

extern const char help_purpose[];
extern const HansaOption help_json_option;

void help_overview(FILE *out);
/* The command exists. */
void help_command(const char *name);

#endif
