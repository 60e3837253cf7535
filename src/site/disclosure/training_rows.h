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
} TrainingReview;

TrainingReview training_review(const Policy *policy, SiteJob *job, bool checks_spelling);

#endif
