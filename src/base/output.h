/* Writes a file in place of whatever a path leads to.
 *
 * A regular file is written beside its place and then renamed, so a reader sees the old one or the
 * whole new one, even after a crash. It keeps its mode, and its owner and group where the system
 * allows. A symbolic link is followed, and a pipe or a device is written through. */
#ifndef HANSA_BASE_OUTPUT_H
#define HANSA_BASE_OUTPUT_H

#include <stdio.h>

#include "base/file.h"

typedef struct {
  FILE *file;
  const char *path; /* borrowed, for messages */
  Path target;      /* where the path's links lead */
  Path partial;     /* empty if the target is written directly */
  bool is_secret;
} Output;

/* If it succeeds, end with output_commit or output_discard. */
bool output_open(Output *output, const char *path, Error *error);
/* Puts the new file in place at once, for others to follow as it grows. */
bool output_reveal(Output *output, Error *error);
/* Puts the new file in place, unless any write has failed. */
bool output_commit(Output *output, Error *error);
/* Leaves the old file as it was. */
void output_discard(Output *output);

/* Writes a whole file that only its owner can read. */
bool output_secret(const char *path, const char *text, Error *error);

/* Where a file of that name is or would be made: the path with its last links followed. It stops at
 * a link of /proc, such as the one behind /dev/stdout, which stands for an open file. */
Path output_target(const char *path);

#endif
