/* Declares the options that say which data to read, and how. Each group fills a DataOptions. */
#ifndef HANSA_JOBS_DATA_OPTIONS_H
#define HANSA_JOBS_DATA_OPTIONS_H

#include "jobs/option.h"

/* DATA itself. */
extern const OptionGroup path_options;
/* How to read rows and their clients. */
extern const OptionGroup reading_options;
/* How rows become features and labels, and which are held out. */
extern const OptionGroup example_options;
extern const OptionGroup schema_options;

static inline bool option_is_of_data(const Option *option) {
  return group_holds(&reading_options, option) || group_holds(&example_options, option);
}

#endif
