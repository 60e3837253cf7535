#include <stdio.h>

#include "api/host.h"

TestSuite(attachments, .init = host_open, .fini = host_close);

static bool keep_json(void *last, const HansaEvent *event) {
  if (event->json != NULL) snprintf(last, 1000, "%s", event->json);
  return true;
}

static HansaJob *job_of(const char *command, const char *const *options) {
  HansaJob *job;
  must(hansa_job_create(command, &job, &host_error));
  for (; *options != NULL; options += 2)
    must(hansa_job_set(job, options[0], options[1], &host_error));
  return job;
}

static void attach_text(HansaJob *job, const char *name, const char *text) {
  HansaValue *bytes;
  HansaShape shape = {"uint8", 1, (int64_t[]){(int64_t)strlen(text)}};
  must(hansa_value_tensor(shape, text, NULL, NULL, &bytes, &host_error));
  must(hansa_job_attach(job, name, bytes, &host_error));
  hansa_value_release(bytes);
}

Test(attachments, a_table_is_plain_csv_whatever_the_flags_say) {
  char last[1000] = "";
  HansaJob *job = job_of("analyze", (const char *[]){"query", "sum", "data", "rows", "column", "x",
                                                     "client-column", "site", "delimiter", ";",
                                                     "decimal", "comma", NULL});
  attach_text(job, "rows", "replaced");
  attach_text(job, "rows", "site,x\na,1.5\nb,2.125");
  must(hansa_job_run(job, keep_json, last, &host_error));
  cr_expect_not_null(strstr(last, "\"result\":3.625"), "%s", last);
  must(hansa_job_attach(job, "rows", value_of("int32[1]", "[1]"), &host_error));
  expect_refusal(hansa_job_run(job, NULL, NULL, &host_error), HANSA_USAGE_ERROR, "uint8 bytes");
  expect_refusal(hansa_job_attach(job, "rows", value_of("<int32>", "[1]"), &host_error),
                 HANSA_USAGE_ERROR, "must be a tensor");
  hansa_job_destroy(job);
}

static const HansaTerm *create(void *state, HansaBuilder *builder, const HansaTerm *const *given) {
  (void)state;
  const HansaTerm *module = hansa_term_module(builder, "linear", NULL);
  const HansaTerm *own = hansa_term_index(builder, module, hansa_term_text(builder, "create"));
  return given[2] == NULL ? hansa_term_call(builder, own, given, NULL, 2) : NULL;
}

static const HansaTerm *model(void *fails, HansaBuilder *builder, const HansaTerm *const *none) {
  (void)none;
  hansa_builder_at(builder, "host.txt", "first\r\n  second\n", 2);
  if (*(bool *)fails) return hansa_term_open(builder, NULL);
  const HansaTerm *member = hansa_term_function(
      builder, (const char *[]){"example", "outputs", "spare"}, 3, 1, create, NULL);
  return hansa_term_struct(builder, &member, (const char *[]){"create"}, 1);
}

Test(attachments, arrays_train_a_hosts_model) {
  char last[1000] = "";
  bool fails = false;
  HansaJob *job = job_of(
      "train", (const char *[]){"data", "in", "test", "in", "model", "own", "rounds", "20", NULL});
  must(hansa_job_attach(job, "in/x.npy", value_of("float32[4,1]", "[[-2],[2],[-1],[1]]"), NULL));
  must(hansa_job_attach(job, "in/y.npy", value_of("str[4]", "[\"a\",\"b\",\"a\",\"b\"]"), NULL));
  must(hansa_job_attach(job, "in/client.npy", value_of("int8[4]", "[0,0,1,1]"), NULL));
  must(hansa_job_attach_module(job, runtime, "own", model, &fails, &host_error));
  must(hansa_job_run(job, keep_json, last, &host_error));
  cr_expect_not_null(strstr(last, "\"test_accuracy\":1"), "%s", last);
  fails = true;
  expect_refusal(hansa_job_run(job, NULL, NULL, &host_error), HANSA_PROGRAM_ERROR, "host.txt:2:3");
  hansa_job_destroy(job);
}
