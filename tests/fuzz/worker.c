/* Sends requests to `hansa serve`. The linker puts this file in the place of the gRPC module, so no
 * socket is opened. */
#include "base/clock.h"
#include "fuzz.h"
#include "service/methods.h"

static Input requests;
static size_t refusals;

typedef struct {
  Patience patience;
  double end;
} Wait;

static bool lasts(Patience *patience) { return clock_seconds() < ((Wait *)patience)->end; }

static bool serve(const Listener *listener, Error *error) {
  Wait wait = {{lasts}, clock_seconds() + 1};
  while (requests.length > 0) {
    Input request = next_part(&requests);
    const char *method = method_table[next_choice(&request, METHOD_COUNT)].path;
    Parcel body = {memory_copy_text(request.bytes, request.length, error), request.length};
    Reply reply = {0};
    listener->handle(listener->state, &(Incoming){method, "caller", body, &wait.patience}, &reply);
    expect(reply.code == CODE_OK || reply.detail[0] != '\0', "a refusal names its cause");
    refusals += reply.code != CODE_OK;
    memory_free(reply.body.bytes);
  }
  return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
const RemoteModule *__wrap_module_remote(Error *error) {
  static const RemoteModule module = {.serve = serve};
  (void)error;
  return &module;
}

/* So that an input can know an executor's id. */
void __wrap_randombytes_buf(void *bytes, size_t length) { memset(bytes, 0, length); }
/* NOLINTEND(bugprone-reserved-identifier) */

/* A choice of worker, site or trusting site, and requests that each start with a choice of method.
 */
bool fuzz_worker(Input input) {
  static const char *const flags[] = {"", " min-rows=2", " trust-coordinator=true"};
  size_t choice = next_choice(&input, COUNT_OF(flags));
  remove_folder("state");
  requests = input;
  refusals = 0;
  return run_job("serve max-memory=100%s%s",
                 choice > 0 ? " data=clinic.csv label=y state=state insecure=true" : "",
                 flags[choice]) &&
         refusals == 0;
}
