/* A job as a site or a rank holds it: what the caller asked for, and the rows that were read for
 * it. */
#ifndef HANSA_SITE_SITE_JOB_H
#define HANSA_SITE_SITE_JOB_H

#include <stdatomic.h>

#include "base/digest.h"
#include "clients/tabulation/grouped_frame.h"
#include "data/formula/design_rows.h"
#include "data/split/row_set.h"
#include "data/table/observations.h"
#include "jobs/fit_options.h"
#include "jobs/query_options.h"
#include "jobs/train_request.h"
#include "programs/scoring_program.h"
#include "programs/task.h"
#include "service/methods.h"

/* What the rows are read for. */
typedef enum {
  USE_COLUMN_LIST,
  USE_STATISTICS,
  USE_TRAINING,
  USE_ANALYSIS,
  USE_FIT,
  USE_SCORING
} Use;

/* All that a job may say. */
typedef struct {
  TrainRequest train;
  QueryOptions query;
  FitOptions fit;
} JobRequest;

/* What an owner approves. */
typedef struct {
  Digest whole;
  /* A coordinator names its model's usual algorithm only once the columns are agreed. This is the
   * digest that the job had before that, or empty. */
  Digest as_typed;
} JobDigests;

/* Reference counted, and constant once it has been read. */
typedef struct {
  atomic_size_t references;
  Digest key; /* in the cache */
  Use use;
  Flags asked_flags;        /* the caller's */
  Flags flags;              /* the site's own, with those of the caller's that it takes */
  JobRequest asked, merged; /* those two, parsed */
  Task task;                /* its batch is what the rows are read for, unless that is empty */
  JobDigests digests;
  /* The merged filters are the site's own, then those that it offers, then any others. */
  size_t own_filter_count, free_filter_count;
  size_t rows_by_failures[1 << MAX_CALLER_FILTERS]; /* see SiteLimits */

  Dataset *dataset; /* its arena owns the arrays below */
  Observations observations;
  GroupedFrame grouped; /* for a query about several columns */
  Frame frame;
  Design design; /* its own, or else the agreed one */
  DesignRows design_rows;
  json_object *readings; /* see data/table/readings.h */
  Names label_words;     /* the common ones, where --positive tests for one */
  int64_t *withheld;     /* in a training or a fit, as for WITHHELD */
  Digest rows;           /* of a training's data */
  Value *permit; /* for a model's or a fit's stages, unless the site trusts its coordinator */

  bool only_scores; /* as its request says */
  bool is_recalled; /* a training that was accepted earlier, and is read only for the next member */
  RowSet held_out;
  int64_t remarks[REMARK_COUNT]; /* in a scoring */
} SiteJob;

static inline bool use_has_model(Use use) { return use == USE_TRAINING || use == USE_SCORING; }
static inline bool site_job_has_model(const SiteJob *job) { return use_has_model(job->use); }

#endif
