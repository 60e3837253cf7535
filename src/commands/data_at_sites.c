/* `hansa data` with sites shows their columns side by side. */
#include <string.h>

#include "commands/data_request.h"
#include "coordinator/comparison/column_report.h"
#include "render/site_columns_text.h"

/* A seed would have each site split its rows anew, and sums over two splits can be subtracted. So
 * it is only for made-up rows, as is a column of clients. */
static bool choose_flags(const Flags *flags, bool makes_rows, Flags *sent, Error *error) {
  for (size_t i = 0; i < flags->given.count; i++) {
    const char *name = flags->given.items[i].option->info.name;
    if (strcmp(name, "seed") != 0 && !(makes_rows && strcmp(name, "client-column") == 0) &&
        !flags_copy(sent, flags, name, error))
      return false;
  }
  return true;
}

static bool show(Job *job, SiteColumns *sites, Error *error) {
  json_object *result = json_object_new_object();
  Text text = {0};
  bool ok = column_report_attach(sites, result, error);
  if (ok) site_columns_draw(result, &text);
  ok = ok && job_result(job, &text, result, error);
  json_object_put(result);
  return ok;
}

static bool ask(Job *job, Execution *execution, const Flags *flags,
                const DataCommandRequest *request, Error *error) {
  SiteColumns sites;
  bool ok = site_columns_ask(&sites, job, execution, flags, request->data.batch, error) &&
            (request->made_up_count > 0 ? data_make_up(job, request, &sites, error)
                                        : show(job, &sites, error));
  site_columns_destroy(&sites);
  return ok;
}

bool data_ask_sites(Job *job, const Flags *flags, const DataCommandRequest *request, Error *error) {
  Flags sent = {.request = flags->request};
  Execution execution;
  bool ok =
      execution_open(&execution, job, &request->execution, error) &&
      choose_flags(flags, request->made_up_count > 0, &sent, error) &&
      execution_check_flags(&sent, true, error) &&
      execution_connect(&execution, job,
                        request->masks ? CLIENTS_AT_MASKED_SITES : CLIENTS_AT_ANY_SITES, error) &&
      ask(job, &execution, &sent, request, error);
  flags_destroy(&sent);
  return execution_close(&execution, ok, error);
}
