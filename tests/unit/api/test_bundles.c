#include "api/host.h"
#include "base/error.h"

TestSuite(bundles, .init = host_open, .fini = host_close);

static const char mixed[] =
    "pub fn initialize() { federated_value(0.5, SERVER) }\n"
    "pub fn main(state: float32@SERVER, data: {int32}@CLIENTS) {\n"
    "  let scaled = federated_map(fn(s, x) { s * cast(x, float32) }, (federated_broadcast(state), "
    "data))\n"
    "  (federated_mean(scaled), federated_zip((federated_secure_sum(data, 9),\n"
    "   federated_secure_sum_bitwidth(data, 4), federated_secure_modular_sum(data, 5))))\n"
    "}";

Test(bundles, keep_a_mean_and_every_secure_sum) {
  static const char *const kinds[] = {"mapreduce", "distribute-aggregate"};
  for (size_t i = 0; i < COUNT_OF(kinds); i++) {
    HansaBundle *form;
    HansaValue *joined;
    must(hansa_bundle_split(runtime, kinds[i], compile(mixed), compile_named(mixed, "initialize"),
                            &form, &host_error));
    must(hansa_bundle_join(form, &joined, &host_error));
    cr_expect_str_eq(invoke(context_of((HansaContextOptions){0}), kept(joined), "[2, [9, 8, 1]]"),
                     "[12.0,[18,18,3]]");
    cr_expect_eq(hansa_bundle_name(form, 10) != NULL, i == 0);
    hansa_bundle_destroy(form);
  }
}

Test(bundles, say_which_line_does_not_fit) {
  HansaBundle *form;
  HansaValue *program = compile("pub fn main(state: int32@SERVER, data: {int32}@CLIENTS) {\n"
                                "  let total = federated_sum(data)\n"
                                "  let back = federated_broadcast(total)\n"
                                "  (state, federated_sum(federated_map(add, (back, data))))\n}");
  expect_refusal(hansa_bundle_split(runtime, "mapreduce", program, NULL, &form, &host_error),
                 HANSA_PROGRAM_ERROR,
                 "test.hansa:3:14: error[form]: this broadcast depends on the sum on line 2");
}

Test(bundles, name_the_part_and_the_slot_that_do_not_match) {
  HansaBundle *form;
  const char *names[] = {"compute_server_context", "client_processing"};
  HansaValue *parts[] = {compile("pub fn main(s: int32) { s }"),
                         compile("pub fn main(c: float32, d: bool) { c }")};
  expect_refusal(hansa_bundle_create(runtime, "broadcast", names, parts, 2, &form, &host_error),
                 HANSA_PROGRAM_ERROR, "client_processing");
  cr_expect(strstr(host_error.message, "float32") && strstr(host_error.message, "int32"), "%s",
            host_error.message);
  expect_refusal(hansa_bundle_create(runtime, "broadcast", names, parts, 1, &form, &host_error),
                 HANSA_PROGRAM_ERROR, "client_processing");
}

Test(bundles, check_that_a_process_keeps_its_state) {
  HansaBundle *process;
  const char *names[] = {"initialize", "next"};
  HansaValue *parts[] = {compile("pub fn main() { 0 }"),
                         compile("pub fn main(state: int32, x: int32) { (state + x, x) }")};
  must(hansa_bundle_create(runtime, "iterative", names, parts, 2, &process, &host_error));
  cr_expect_str_eq(
      invoke(context_of((HansaContextOptions){0}), hansa_bundle_part(process, "next"), "[1, 2]"),
      "[3,2]");
  hansa_bundle_destroy(process);
  expect_refusal(hansa_bundle_create(runtime, "measured", names, parts, 2, &process, &host_error),
                 HANSA_PROGRAM_ERROR, "measurements");
  parts[0] = compile("pub fn main() { 0.0 }");
  expect_refusal(hansa_bundle_create(runtime, "iterative", names, parts, 2, &process, &host_error),
                 HANSA_PROGRAM_ERROR, "float32");
}

Test(bundles, run_subrounds_with_no_client_argument) {
  HansaValue *program =
      compile("pub fn main(x: int32@SERVER) { federated_sum(federated_broadcast(x)) }");
  for (size_t count = 1; count < 9; count += 2)
    cr_expect_str_eq(
        invoke(context_of((HansaContextOptions){.subrounds = count, .default_num_clients = 5}),
               program, "3"),
        "15");
}
