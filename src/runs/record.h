/* Writes and reads run.json, which records a run's settings, the description of its data, and how
 * far it has come. */
#ifndef HANSA_RUNS_RECORD_H
#define HANSA_RUNS_RECORD_H

#include "base/text.h"
#include "data/dataset.h"
#include "formats/json.h"
#include "jobs/options.h"

/* Each gives an object for json_object_put. */
json_object *record_create(const Options *options, const Dataset *dataset, Error *error);
json_object *record_read(const char *path, Error *error);

/* The option's value in the run, or NULL if it had none. */
json_object *record_option(const json_object *record, OptionId id);
/* Gives the option the run's value, unless it has been given one. */
bool record_lend_option(const json_object *record, OptionId id, Options *options, Error *error);
/* Lends the options of a run that is to be resumed, and refuses any that would change it. */
bool record_resume_options(const json_object *record, Options *options, Error *error);
/* Whether a change to the option can change the trained model, other than through the data. */
bool option_shapes_run(OptionId id);

/* Adds an option's value in the run, as words for a POSIX shell: " --name value". */
void record_add_option(const json_object *record, OptionId id, Text *text);
/* Adds the command line that repeats the run. */
void record_add_command(const json_object *record, Text *text);

#endif
