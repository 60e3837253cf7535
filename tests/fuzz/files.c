/* Targets for the files that commands read. */
#include "base/memory.h"
#include "formats/safetensors.h"
#include "fuzz.h"

#define TRAIN "train rounds=1 "

static void write_files(Input input, const char *const *paths) {
  for (; *paths != NULL; paths++) write_file(*paths, next_part(&input));
}

/* A choice of command, the table, a schema and cohorts. */
bool fuzz_table(Input input) {
  static const char *const commands[] = {
      "data",
      "data no-header=true label=2 positive=>0",
      "data encoding=latin1 label=y where=x>1 missing=drop",
      TRAIN "client-column=site label=y",
      TRAIN "label=x partition=dirichlet:2,0.5 categorical=y",
      TRAIN "client-column=site label=y cohorts=cohorts.txt",
      TRAIN "client-column=site label=y schema=schema.json noise-multiplier=1 accountant=rdp",
      "data client-column=site text=y sequence-length=3",
      "analyze query=mean client-column=site column=x group-by=y",
      "analyze query=quantiles client-column=site column=x",
      "analyze query=heavy-hitters client-column=site column=y words=true",
      "data task=multi-label label=x,y",
      TRAIN "client-column=site task=multi-regression label=x",
      "data label=y test-group=site where=x<=2024-02-01",
      "analyze query=count group-by=x,y where=y!=Na",
      "fit regression=glm client-column=site formula=x~."};
  const char *command = commands[next_choice(&input, COUNT_OF(commands))];
  write_files(input, (const char *[]){"table.csv", "schema.json", "cohorts.txt", NULL});
  return run_job("%s data=table.csv", command);
}

/* Training is slow, and adds little to reading, so only some inputs go on to it. */
static bool try_data(const char *path, Input input) {
  bool accepted = run_job("data data=%s", path);
  if (accepted && input.length % 16 == 0 && !run_job(TRAIN "data=%s model=linear", path))
    run_job(TRAIN "data=%s model=lstm:2,2", path);
  return accepted;
}

bool fuzz_idx(Input input) {
  write_files(input, (const char *[]){"idx/train-images-idx3-ubyte", "idx/train-labels-idx1-ubyte",
                                      "idx/t10k-images-idx3-ubyte.gz", "idx/t10k-labels-idx1-ubyte",
                                      NULL});
  return try_data("idx", input);
}

bool fuzz_npy(Input input) {
  write_files(input, (const char *[]){"npy/x.npy", "npy/y.npy", "npy/client.npy", "npy/test_x.npy",
                                      "npy/test_y.npy", NULL});
  return try_data("npy", input);
}

bool fuzz_leaf(Input input) { return write_file("leaf.json", input), try_data("leaf.json", input); }
bool fuzz_sqlite(Input input) {
  return write_file("tff.sqlite", input), try_data("tff.sqlite", input);
}

/* The checkpoint target goes on to use such a file. */
bool fuzz_safetensors(Input input) {
  Arena arena = {0};
  Error error = {0};
  Safetensors contents;
  size_t length = 0;
  bool accepted = safetensors_decode(input.bytes, input.length, &arena, &contents, &error);
  void *bytes = accepted ? safetensors_encode(&contents, &length, &error) : NULL;
  expect(bytes == NULL || safetensors_decode(bytes, length, &arena, &contents, &error),
         "what is written can be read");
  memory_free(bytes);
  arena_destroy(&arena);
  return accepted;
}

/* A choice of command, and a run's folder. */
bool fuzz_checkpoint(Input input) {
  static const char *const commands[] = {"train out=run resume=true rounds=3",
                                         "predict run=run data=clinic.csv",
                                         "eval run=run data=clinic.csv",
                                         "export run=run output=model.onnx",
                                         "compare runs=run",
                                         "export run=run output=model.json"};
  const char *command = commands[next_choice(&input, COUNT_OF(commands))];
  remove_folder("run");
  write_files(input, (const char *[]){"run/run.json", "run/checkpoints/round-000002.safetensors",
                                      "run/checkpoints/memory.bin", "run/metrics.csv",
                                      "run/model.safetensors", "run/model.pb", "run/ledger.csv",
                                      "run/task.hansa", "run/task/predict.pb", "run/task/export.pb",
                                      "run/task/measure.pb", "run/task/score.pb", NULL});
  return run_job("%s", command);
}

bool fuzz_onnx(Input input) {
  const char *data = next_choice(&input, 2) == 0 ? "vectors" : "images";
  write_file("model.onnx", input);
  return run_job(TRAIN "data=%s model=model.onnx", data);
}
