#include "coordinator/class_rows.h"

#include "clients/client_request.h"
#include "clients/query.h"

/* The sites read the same columns as for the training, so that they choose the same rows. */
static Wire__ClientRequest *make_request(Query *query, Wire__ClientRequest__Kind kind,
                                         const Dataset *dataset) {
  Packer *packer = &query->packer;
  Wire__ClientRequest *request = client_request_create(packer, query->job, query->flags, true);
  if (request == NULL || !client_request_name_columns(packer, request, dataset) ||
      !client_request_set_batch(packer, request, &dataset->batch))
    return NULL;
  request->kind = kind;
  request->classes = (char **)dataset->class_names;
  request->n_classes = dataset->class_count;
  return request;
}

static const double *ask(Job *job, Execution *execution, const Flags *flags,
                         Wire__ClientRequest__Kind kind, size_t count, Dataset *dataset,
                         Error *error) {
  Query query;
  bool ok = query_open(&query, job, execution, flags, error) &&
            (query.request = make_request(&query, kind, dataset)) != NULL;
  query.min_rows = sites_min_rows(&execution->sites);
  const Value *sums = ok ? query_sites(&query, query.request, DTYPE_FLOAT64, count, error) : NULL;
  const double *rows =
      sums != NULL ? arena_copy(&dataset->arena, sums->data, sums->count, sizeof *rows, error)
                   : NULL;
  query_close(&query);
  return rows;
}

const double *class_rows_ask(Job *job, Execution *execution, const Flags *flags, Dataset *dataset,
                             Error *error) {
  return ask(job, execution, flags, WIRE__CLIENT_REQUEST__KIND__CLASS_ROWS, dataset->class_count,
             dataset, error);
}

bool row_bound_ask(Job *job, Execution *execution, const Flags *flags, Dataset *dataset,
                   double *bound, Error *error) {
  execution->sites.has_left_out = false;
  const double *sum =
      ask(job, execution, flags, WIRE__CLIENT_REQUEST__KIND__ROW_BOUND, 1, dataset, error);
  *bound = sum != NULL && !execution->sites.has_left_out ? *sum : 0;
  /* A site that lists the only stages it runs need not list this one. */
  if (error_is_named(error, "policy")) *error = (Error){0};
  return error->status == HANSA_OK;
}
