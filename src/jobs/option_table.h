/* The one table of options, which the command line, Python and the help share. */
#ifndef HANSA_JOBS_OPTION_TABLE_H
#define HANSA_JOBS_OPTION_TABLE_H

#include "jobs/options.h"

typedef struct {
  HansaOption info;
  unsigned group;
  double least, most; /* of an integer or a number */
} OptionRow;

extern const OptionRow option_rows[OPTION_COUNT];

#endif
