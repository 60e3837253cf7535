/* Writes and reads run.json, which records a run's settings, the description of its data, and how
 * far it has come. */
#ifndef HANSA_RUNS_RECORD_H
#define HANSA_RUNS_RECORD_H

#include "base/file.h"
#include "base/text.h"
#include "data/dataset.h"
#include "formats/json.h"
#include "jobs/flags.h"

/* Each gives an object for json_object_put. The flags are those of `hansa train`. */
json_object *record_create(const Flags *flags, const Dataset *dataset, Error *error);
/* It refuses the record of an analysis, which holds no trained model. */
json_object *record_read(const char *path, Error *error);

/* The same for an analysis, whose record has its `command`, and for a record of either kind. */
json_object *record_create_for_analysis(const char *command, const Flags *flags, Error *error);
json_object *record_read_any(const char *path, Error *error);
bool record_is_of_analysis(const json_object *record);
/* What a run was made from is needed to resume or repeat it, so no output may replace that. */
bool record_check_inputs(const json_object *record, const char *path, Error *error);

/* As it was recorded, or NULL if it was not. */
json_object *record_option(const json_object *record, const char *name);
/* Whether two runs have the same value. One that was saved before the option existed has its
 * earlier value. */
bool records_agree(const json_object *first, const json_object *second, const Option *option);
/* Gives the option the run's value, unless it has been given one. */
bool record_lend_option(const json_object *record, const Option *option, Flags *flags,
                        Error *error);
/* The same for each option that a record holds. */
bool record_lend_options(const json_object *record, Flags *flags, Error *error);
/* Lends the options of a run that is to be resumed, and refuses any that would change it. */
bool record_resume_flags(const json_object *record, Flags *flags, Error *error);

/* Adds an option's value in the run, as words for a POSIX shell: " --name value". */
void record_add_option(const json_object *record, const Option *option, Text *text);
/* Adds the end of a report, with the command line that repeats the run. */
bool record_add_to_page(const json_object *record, const char *command, const Flags *flags,
                        Text *page, Error *error);

/* Notes the folder that the options' paths start from, which is the current one. */
bool record_attach_working_folder(json_object *record, const char *folder, Error *error);
/* Where a path from its options lies, seen from the current folder. */
Path record_locate(const json_object *record, const char *record_path, const char *typed);

#endif
