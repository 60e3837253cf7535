/* Saves an analysis, such as a fit or a Table 1, in the folder that --out names, and opens its
 * record again. docs/formats.md describes the folder. */
#ifndef HANSA_RUNS_FINDINGS_H
#define HANSA_RUNS_FINDINGS_H

#include "render/sheet.h"
#include "runs/folder.h"

/* --out, which fills one `const char *`. */
extern const OptionGroup findings_options;

/* All of it is borrowed. */
typedef struct {
  const char *command; /* "fit" or "analyze" */
  const Flags *flags;
  json_object *result; /* what --json prints. The report shows its `notes` and `withheld` */
  json_object *model;  /* what else is needed to predict, or NULL */
  const char *title;
  const char *method;  /* a paragraph, as a paper would have it */
  const Text *body;    /* the report's tables and charts, as render/page.h writes them */
  const Sheet *sheets; /* each that has a name is saved as CSV */
  size_t sheet_count;
} Findings;

/* Gives the job's listener each sheet that has a name. Python makes its data frames of them. */
bool findings_emit_tables(const Sheet *sheets, size_t count, Job *job, Error *error);

/* Call it before the work, so that a folder which holds a run is refused at once. With no path the
 * folder is NULL. End with run_folder_close, which leaves nothing if nothing was saved. */
bool findings_open_folder(const char *path, RunFolder **folder, Error *error);
/* It replaces no file, and if it fails it removes those that it wrote. */
bool findings_save(const Findings *findings, RunFolder *folder, Job *job, Error *error);

/* Gives the record of a saved fit, with its `result` and `model`, for json_object_put. It is NULL
 * if the folder holds anything else. A record that has changed since it was saved is refused. */
bool findings_read_fit(const char *folder, json_object **record, Error *error);

#endif
