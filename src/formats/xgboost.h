/* Writes boosted trees as XGBoost's JSON model. */
#ifndef HANSA_FORMATS_XGBOOST_H
#define HANSA_FORMATS_XGBOOST_H

#include "base/text.h"
#include "formats/ensemble.h"

typedef enum { LINK_IDENTITY, LINK_LOG, LINK_LOGIT, LINK_SOFTMAX, LINK_COUNT } LinkKind;

/* How the trees' sums, with their base, become predictions. Each is first multiplied by its
 * output's slope and added to its shift, and the link's inverse is then applied. */
typedef struct {
  LinkKind kind;
  double *slopes, *shifts;
  bool sorts; /* each row's predictions, which XGBoost cannot */
} TreeLink;

typedef struct {
  const Ensemble *ensemble; /* with its features */
  const TreeLink *link;
  const char *const *names; /* from xgboost_name_features */
  const char *description;  /* kept among the attributes, as "hansa_data" */
} XgboostExport;

/* Gives each of a table's features a name of its own that XGBoost accepts, in the arena. XGBoost
 * reads float32, so a number with an origin is to be given less that, and its name says so. */
const char **xgboost_name_features(const Ensemble *ensemble, Arena *arena, Error *error);

/* Running out of memory may show only in the text. */
bool xgboost_export(const XgboostExport *model, Text *text, Error *error);

#endif
