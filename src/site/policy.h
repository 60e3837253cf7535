/* A site's verdicts on a job. Every refusal by default is made here, as a sentence with its cure
 * that quotes no cell. What is pooled or withheld in place of a refusal is in
 * site/disclosure/cells.h and site/disclosure/training_rows.h. */
#ifndef HANSA_SITE_POLICY_H
#define HANSA_SITE_POLICY_H

#include "programs/training_program.h"
#include "site/options.h"
#include "site/records/requests.h"
#include "site/site_job.h"

typedef struct {
  Job *serve;
  const SiteOptions *own;
  const char *name;  /* NULL at a rank, which does whatever rank 0 says */
  size_t min_rows;   /* 0 if it trusts its coordinator; then none of the verdicts is asked for */
  const char *state; /* its folder; NULL at a rank or a worker */
  Digest secret;
} Policy;

/* Noise that gives a larger epsilon than this is not counted as privacy. */
#define LARGEST_EPSILON 10.0

/* A model may have one fitted number for this many rows. */
enum { ROWS_A_NUMBER = 3 };

/* Whether a count of rows is too small to leave, and yet is not nothing. */
static inline bool policy_is_thin(const Policy *policy, size_t rows) {
  return rows > 0 && rows < policy->min_rows;
}
static inline bool policy_has_budget(const Policy *policy) { return policy->own->has_budget; }
static inline bool policy_demands_masks(const Policy *policy) {
  return policy->own->requires_masking || policy->own->least_peers > 0;
}
/* Whether --allow has it. */
bool policy_lists(const Policy *policy, const Digest *digest);
/* What the owner has said of the job, with --allow or with `hansa site`. */
Decision policy_decision(const Policy *policy, const JobDigests *job);
/* Whether noise protects each example, in which case no row may change how another is used. */
bool policy_relies_on_noise(const Policy *policy, const SiteJob *job);
/* Chooses rows in a way that no caller can foresee, and the same way for the same words. */
RandomKey policy_secret_key(const Policy *policy, const char *const *words, size_t count);

/* Passes if the owner has approved the job. Else `error` already says why it needs that, and gets
 * the code CODE_UNAPPROVED unless the owner has denied it. */
bool policy_unless_approved(const Policy *policy, const SiteJob *job, const char *other_cure,
                            Error *error);

/* Before any row is read. */
bool policy_judge_request(const Policy *policy, const SiteJob *job,
                          const Wire__ClientRequest *request, Names offered, Error *error);
/* `are_of_task` says that the site has found them in a task that it has. Others it may widen. */
bool policy_judge_columns(const Policy *policy, const SiteJob *job,
                          const Wire__ClientRequest *request, bool are_of_task, BatchColumns *batch,
                          Error *error);
/* Once `rows` rows have passed the filters. */
bool policy_judge_selection(const Policy *policy, const SiteJob *job, size_t rows, Error *error);
/* A site that demands masks lets a table be divided by site only with approval. */
bool policy_judge_naming(const Policy *policy, const SiteJob *job, Error *error);
/* The training program is NULL for the caller's own code. */
bool policy_judge_training(const Policy *policy, const SiteJob *job, TrainingProgram *program,
                           Error *error);
bool policy_judge_scoring(const Policy *policy, const SiteJob *job, const ScoredModel *model,
                          Error *error);
bool policy_judge_question(const SiteJob *job, const Wire__ClientRequest *request, Error *error);

/* The rows that one round of the training reads. */
size_t policy_rows_in_round(const SiteJob *job);

#endif
