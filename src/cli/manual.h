/* The man page and the shell's completion, made from the same tables as the help. */
#ifndef HANSA_CLI_MANUAL_H
#define HANSA_CLI_MANUAL_H

void print_man_page(void);
void print_bash_completion(void);

#endif
