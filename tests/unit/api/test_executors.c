/* An executor of one's own, driven a step at a time. */
#include "api/host.h"

TestSuite(executors, .init = host_open, .fini = host_close);

typedef struct {
  HansaExecutor *child;
  HansaHandle handles[16];
  int made, disposed, released;
} Relay;

static HansaHandle inner(HansaHandle handle) { return *(HansaHandle *)handle.id; }

static HansaHandle *next_handle(void *state, void **id) {
  Relay *relay = state;
  return *id = &relay->handles[relay->made++];
}

static HansaStatus on_value(void *state, HansaValue *value, const HansaType *type, void **id,
                            HansaError *error) {
  return hansa_executor_value(((Relay *)state)->child, value, type, next_handle(state, id), error);
}

static HansaStatus on_call(void *state, HansaHandle function, const HansaHandle *argument,
                           void **id, HansaError *error) {
  return hansa_executor_call(((Relay *)state)->child, inner(function), argument->id,
                             next_handle(state, id), error);
}

static HansaStatus on_struct(void *state, const HansaHandle *fields, size_t count, void **id,
                             HansaError *error) {
  HansaHandle pair[] = {inner(fields[0]), inner(fields[1])};
  return hansa_executor_struct(((Relay *)state)->child, pair, count, next_handle(state, id), error);
}

static HansaStatus on_selection(void *state, HansaHandle source, size_t index, void **id,
                                HansaError *error) {
  return hansa_executor_selection(((Relay *)state)->child, inner(source), index,
                                  next_handle(state, id), error);
}

static HansaStatus on_materialise(void *state, HansaHandle handle, HansaValue **out,
                                  HansaError *error) {
  return hansa_executor_materialise(((Relay *)state)->child, inner(handle), out, error);
}

static void on_dispose(void *state, void *id) {
  hansa_executor_dispose(((Relay *)state)->child, *(HansaHandle *)id);
  ((Relay *)state)->disposed++;
}

static void on_release(void *state) {
  hansa_executor_release(((Relay *)state)->child);
  ((Relay *)state)->released++;
}

Test(executors, ones_own_is_given_every_operation) {
  static const HansaExecutorMethods methods = {sizeof methods, on_value,     on_call,
                                               on_struct,      on_selection, on_materialise,
                                               on_dispose,     on_release};
  Relay relay = {0};
  HansaExecutor *plain, *own;
  must(hansa_executor_create(runtime, "federating", 2, NULL, 0, &plain, &host_error));
  must(hansa_executor_create(runtime, "sizing", 0, &plain, 1, &relay.child, &host_error));
  hansa_executor_release(plain);
  must(hansa_executor_implement(runtime, &methods, &relay, 2, &own, &host_error));

  HansaValue *program =
      compile("pub fn main(a: {int32}@CLIENTS, b: int32) { (b, federated_sum(a)) }");
  const char *clients = "{int32}@CLIENTS";
  HansaHandle at[6], none;
  must(hansa_executor_value(own, value_of(clients, "[3, 4]"), type_of(clients), &at[0],
                            &host_error));
  must(hansa_executor_value(own, value_of("int32", "1"), type_of("int32"), &at[1], &host_error));
  must(hansa_executor_struct(own, at, 2, &at[2], &host_error));
  must(hansa_executor_value(own, program, hansa_value_signature(program), &at[3], &host_error));
  must(hansa_executor_call(own, at[3], &at[2], &at[4], &host_error));
  must(hansa_executor_selection(own, at[4], 1, &at[5], &host_error));
  cr_expect_neq(hansa_executor_selection(own, at[4], 2, &none, NULL), HANSA_OK);
  HansaValue *result;
  must(hansa_executor_materialise(own, at[5], &result, &host_error));
  cr_expect_str_eq(json_of(kept(result), at[5].type), "7");

  char *sizes;
  must(hansa_sizes(NULL, relay.child, &sizes, &host_error));
  cr_expect_not_null(strstr(sizes, "\"aggregate_bits\":64"), "%s", sizes);
  hansa_free(sizes);
  for (size_t i = 0; i < 6; i++) hansa_executor_dispose(own, at[i]);
  hansa_executor_release(own);
  cr_expect(relay.made == 6 && relay.disposed == 6 && relay.released == 1);
}
