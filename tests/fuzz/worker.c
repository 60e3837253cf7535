/* Sends requests to `hansa serve`. */
#include "base/clock.h"
#include "fuzz.h"
#include "module.h"

static Input requests;
static size_t refusals;

typedef struct {
  Patience patience;
  double end;
} Wait;

static bool lasts(Patience *patience) { return clock_seconds() < ((Wait *)patience)->end; }

static bool serve(const Listener *listener, Error *error) {
  Wait wait = {{.lasts = lasts}, clock_seconds() + 1};
  while (requests.length > 0) {
    Input request = next_part(&requests);
    const char *method = method_table[next_choice(&request, METHOD_COUNT)].path;
    Parcel body = {memory_copy_text(request.bytes, request.length, error), request.length};
    Reply reply = {0};
    listener->handle(listener->state,
                     &(Incoming){method, "caller", body, .patience = &wait.patience}, &reply);
    expect(reply.code == CODE_OK || reply.detail[0] != '\0', "a refusal names its cause");
    refusals += reply.code != CODE_OK;
    memory_free(reply.body.bytes);
  }
  return true;
}

/* A choice of worker, site or trusting site, and requests that each start with a choice of method.
 */
bool fuzz_worker(Input input) {
  static const char *const flags[] = {"", " min-rows=2", " trust-coordinator=true"};
  size_t choice = next_choice(&input, COUNT_OF(flags));
  remove_folder("state");
  fuzz_module.serve = serve;
  requests = input;
  refusals = 0;
  return run_job("serve max-memory=100%s%s",
                 choice > 0 ? " data=clinic.csv label=y state=state insecure=true" : "",
                 flags[choice]) &&
         refusals == 0;
}
