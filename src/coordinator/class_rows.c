#include "coordinator/class_rows.h"

#include "clients/client_request.h"
#include "clients/query.h"

/* The sites read the same columns as for the training, so that they choose the same rows. */
static Wire__ClientRequest *make_request(Query *query, const Dataset *dataset) {
  Packer *packer = &query->packer;
  Wire__ClientRequest *request = client_request_create(packer, query->job, query->flags, true);
  if (request == NULL || !client_request_name_columns(packer, request, dataset) ||
      !client_request_set_batch(packer, request, &dataset->batch))
    return NULL;
  request->kind = WIRE__CLIENT_REQUEST__KIND__CLASS_ROWS;
  request->classes = (char **)dataset->class_names;
  request->n_classes = dataset->class_count;
  return request;
}

const double *class_rows_ask(Job *job, Execution *execution, const Flags *flags, Dataset *dataset,
                             Error *error) {
  Query query;
  bool ok = query_open(&query, job, execution, flags, error) &&
            (query.request = make_request(&query, dataset)) != NULL;
  query.min_rows = sites_min_rows(&execution->sites);
  const Value *sums =
      ok ? query_sites(&query, query.request, DTYPE_FLOAT64, dataset->class_count, error) : NULL;
  const double *rows =
      sums != NULL ? arena_copy(&dataset->arena, sums->data, sums->count, sizeof *rows, error)
                   : NULL;
  query_close(&query);
  return rows;
}
