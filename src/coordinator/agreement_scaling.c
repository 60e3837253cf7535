#include "coordinator/agreement_scaling.h"

#include "clients/client_request.h"

/* A column that is the same everywhere may still be a rounding away from its mean. */
static Moments pooled_moments(double count, double mean, double squares) {
  return (Moments){count, mean, squares > count * pow(1e-13 * mean, 2) ? squares : 0};
}

/* The squares take a second trip, which keeps their accuracy. */
bool scaling_agree(Query *query, Dataset *draft, Error *error) {
  Wire__ClientRequest *request = query->request;
  request->kind = WIRE__CLIENT_REQUEST__KIND__TALLIES;
  size_t labels = tallied_label_count(draft), width = 2 * (labels + draft->column_count);
  if (width == 0) return true;
  const Value *sums = query_sites(query, request, DTYPE_FLOAT64, width, error);
  if (sums == NULL ||
      (request->means = packer_allocate(&query->packer, width / 2, sizeof(double))) == NULL)
    return false;
  for (const double *pair = sums->data; request->n_means < width / 2; pair += 2)
    request->means[request->n_means++] = pair[1] / fmax(pair[0], 1);
  if ((sums = query_sites(query, request, DTYPE_FLOAT64, width, error)) == NULL) return false;
  for (size_t i = 0; i < width / 2; i++) {
    const double *pair = (const double *)sums->data + 2 * i;
    Column *column = i < labels ? &draft->label_columns[i] : (Column *)&draft->columns[i - labels];
    column->mean = request->means[i];
    column->moments = pooled_moments(pair[0], request->means[i], pair[1]);
    column->scale = moments_scale(column->moments);
    if (column->use != COLUMN_CATEGORY)
      column->origin = origin_for_scaling(column->mean, column->scale);
  }
  return true;
}
