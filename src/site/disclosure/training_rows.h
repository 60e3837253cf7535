/* Prepares a site's rows for training so that no weight, statistic or score rests on too few of
 * them. Rare classes are left out, and rare values of features are pooled with common ones. */
#ifndef HANSA_SITE_DISCLOSURE_TRAINING_ROWS_H
#define HANSA_SITE_DISCLOSURE_TRAINING_ROWS_H

#include "site/policy.h"

typedef struct {
  Review review;
  const Policy *policy;
  SiteJob *job; /* gets its `label_words` and `withheld` */
  bool checks_spelling;
  const RowSet *only; /* in a scoring, the places of the only rows to take, or NULL */
} TrainingReview;

TrainingReview training_review(const Policy *policy, SiteJob *job, bool checks_spelling);
/* The same rules for the rows on which a saved model is scored, which are all in `train`. A site
 * with too few does not refuse: it keeps none, and sets the job's remarks. */
TrainingReview scoring_review(const Policy *policy, SiteJob *job, bool checks_spelling);

#endif
