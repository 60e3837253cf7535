#include "jobs/train_request.h"

#include <float.h>
#include <math.h>

#include "base/file.h"

enum { DEFAULT_PRIVATE_STEPS = 10 };
#define DEFAULT_EXAMPLE_RATE 0.1

static const Option training_options_list[] = {
    {TEXT("model", "NAME", DEFAULT_MODEL), FIELD(TrainRequest, program.parts.names[PART_MODEL]),
     .reach = REACH_FREE, .names_part = true,
     HELP("Training", "a model from `hansa show`, such as trees or mlp:200,200, or a "
                      ".hansa or .onnx file (a task may prefer another, such as lstm for text)")},
    {TEXT("algorithm", "NAME", DEFAULT_ALGORITHM),
     FIELD(TrainRequest, program.parts.names[PART_ALGORITHM]), .reach = REACH_FREE,
     .names_part = true,
     HELP("Training", "an algorithm from `hansa show`, or a .hansa file; if no flag says how to "
                      "train, the model may prefer another, as linear does lbfgs")},
    {INTEGER("rounds", "100", 1, 1e9), FIELD(TrainRequest, rounds), .reach = REACH_FREE,
     .recording = RECORD_FREE,
     HELP("Training", "rounds to train for; if no flag says how to train, the run ends when it has "
                      "converged, or after up to 1000")},
    {FLAG("until-converged"), FIELD(TrainRequest, until_converged), .recording = RECORD_FREE,
     HELP("Training", "end before --rounds once training has converged")},
    {INTEGER("patience", NULL, 1, 1e9), FIELD(TrainRequest, patience),
     HELP("Training",
          "end when this many tests in a row bring no lower loss, and keep the best model")},
    {TEXT("class-weight", "WEIGHTS", NULL), FIELD(TrainRequest, program.class_weighting.text),
     .reach = REACH_FREE,
     HELP(
         "Training",
         "`balanced` to make each class count the same in training, or a list such as no=1,yes=5")},
    {INTEGER("clients-per-round", "100", 1, 1e9), FIELD(TrainRequest, clients_per_round),
     HELP("Training", "clients drawn each round, or all if there are fewer")},
    {INTEGER("epochs", "1", 1, 1e6), FIELD(TrainRequest, clients.epochs), .reach = REACH_FREE,
     HELP("Training", "passes over its rows that a client makes each round")},
    {INTEGER("steps", NULL, 1, 1e9), FIELD(TrainRequest, clients.steps), .reach = REACH_FREE,
     HELP("Training", "batches that a client takes each round, in place of --epochs")},
    {INTEGER("batch-size", "32", 1, 1e9), FIELD(TrainRequest, clients.batch_size),
     .reach = REACH_FREE, HELP("Training", "rows in a batch")},
    {TEXT("client-optimizer", "NAME", DEFAULT_OPTIMIZER),
     FIELD(TrainRequest, program.parts.names[PART_CLIENT_OPTIMIZER]), .reach = REACH_FREE,
     .names_part = true, HELP("Training", "an optimizer from `hansa show`, or a .hansa file")},
    {NUMBER("client-lr", FLT_MAX),
     FIELD(TrainRequest, program.parts.setting_flags[SETTING_CLIENT_LR]), .reach = REACH_FREE,
     HELP("Training", "the clients' learning rate (default: the optimizer's, 0.1)")},
    {NUMBER("client-momentum", 1),
     FIELD(TrainRequest, program.parts.setting_flags[SETTING_CLIENT_MOMENTUM]), .reach = REACH_FREE,
     HELP("Training", "the clients' momentum (default: none)")},
    {NUMBER("client-clip", FLT_MAX),
     FIELD(TrainRequest, program.parts.setting_flags[SETTING_CLIENT_CLIP]), .reach = REACH_FREE,
     HELP("Training", "the largest norm of a step's gradient, or 0 for no limit "
                      "(default: the task's, which is 1 for regression)")},
    {TEXT("server-optimizer", "NAME", DEFAULT_OPTIMIZER),
     FIELD(TrainRequest, program.parts.names[PART_SERVER_OPTIMIZER]), .reach = REACH_FREE,
     .names_part = true, HELP("Training", "an optimizer from `hansa show`, or a .hansa file")},
    {NUMBER("server-lr", FLT_MAX),
     FIELD(TrainRequest, program.parts.setting_flags[SETTING_SERVER_LR]), .reach = REACH_FREE,
     HELP("Training", "the server's learning rate (default: the optimizer's, 1)")},
    {TEXT("aggregator", "NAME", DEFAULT_AGGREGATOR),
     FIELD(TrainRequest, program.parts.names[PART_AGGREGATOR]), .reach = REACH_FREE,
     .names_part = true,
     HELP("Training", "an aggregator from `hansa show` or a .hansa file, or a chain "
                      "such as clip,median")},
    {TEXTS("set", "NAME=VALUE"), FIELD(TrainRequest, program.parts.settings), .reach = REACH_FREE,
     HELP("Training", "change a `setting` that one of those parts declares")},
    {FLAG("no-shuffle"), FIELD(TrainRequest, clients.keeps_order), .reach = REACH_FREE,
     HELP("Training", "take a client's rows in stored order")},
    {NUMBER("dropout-rate", 1), FIELD(TrainRequest, clients.dropout_rate),
     HELP("Training", "the chance that a client who was drawn never reports")},
    {NUMBER("straggler-rate", 1), FIELD(TrainRequest, clients.straggler_rate),
     HELP("Training", "the chance that a client finishes only some of its batches")},
    {FLAG("fine-tune"), FIELD(TrainRequest, program.fine_tunes), .reach = REACH_FREE,
     HELP("Training", "also test each client after a round's training on its own rows")},
    {INTEGER("eval-every", "10", 0, 1e9), FIELD(TrainRequest, eval_every), .recording = RECORD_FREE,
     HELP("Training", "rounds between tests, or 0 to test only after the last; with --patience, "
                      "the default is 1")},
    {TEXT("init", "FILE", NULL), FIELD(TrainRequest, program.first_weights), READS(A_RUN),
     HELP("Training", "start from these weights: a run's folder, or a .safetensors file")},
    {TEXT("cohorts", "FILE", NULL), FIELD(TrainRequest, cohorts), READS(A_FILE),
     HELP("Training", "each round's client ids, as a line of text or a row of a .npy")},
};
const OptionGroup training_options = {training_options_list, COUNT_OF(training_options_list)};

static const Option saving_options_list[] = {
    {TEXT("out", "DIR", NULL), FIELD(SavingOptions, folder), WRITES(A_RUN),
     .recording = RECORD_NOTHING,
     HELP("Results", "keep the model, metrics, checkpoints and a report in this folder")},
    {INTEGER("checkpoint-every", "10", 0, 1e9), FIELD(SavingOptions, checkpoint_every),
     .recording = RECORD_FREE,
     HELP("Results", "rounds between checkpoints, or 0 to save only at the end")},
    {FLAG("resume"), FIELD(SavingOptions, resumes), .recording = RECORD_NOTHING,
     HELP("Results", "carry on the run in --out, with its own settings")},
    {FLAG("tensorboard"), FIELD(SavingOptions, writes_events), .recording = RECORD_FREE,
     HELP("Results", "write TensorBoard events there too")},
    {FLAG("baselines"), FIELD(SavingOptions, runs_baselines), .recording = RECORD_FREE,
     HELP("Results", "afterwards, compare with pooled and local-only training")},
    {FLAG("dry-run"), FIELD(SavingOptions, is_dry_run), .recording = RECORD_NOTHING,
     HELP("Results", "train nothing: report what would leave each client, and save the programs")},
};
const OptionGroup saving_options = {saving_options_list, COUNT_OF(saving_options_list)};

const RequestPart train_request_parts[] = {TRAIN_REQUEST_PARTS, {0}};

void train_request_parse(const Flags *flags, Job *job, TrainRequest *request) {
  flags_parse(flags, request);
  job_equip_data(job, &request->data);
  request->program.parts.names[PART_TASK] = request->data.task;
  request->program.parts.attachments = job->attachments;
  request->program.parts.resumed = request->saving.resumes ? request->saving.folder : NULL;
  request->program.seed = request->clients.seed = request->data.seed;
  request->program.sums_securely = request->privacy.secure_aggregation;
  request->clients.samples_rows = request->privacy.unit == UNIT_EXAMPLE;
}

static bool refuse_pairing(const Flags *flags, const char *name, const char *with, Error *error) {
  if (!flags_use(flags, name)) return true;
  error_set(error, HANSA_USAGE_ERROR, "--%s has no accounting together with %s", name, with);
  return fail_hint(error, "leave it out; docs/privacy.md lists what goes together");
}

static bool check_privacy_for_clients(const Flags *flags, Error *error) {
  static const char *const sampling[] = {"sampling", "sampling-rate", "clients-per-round"};
  for (size_t i = 0; i < COUNT_OF(sampling) && !flags_use(flags, "data"); i++)
    if (!refuse_pairing(flags, sampling[i],
                        "privacy for sites, whose cohort depends on who answers", error))
      return false;
  return refuse_pairing(flags, "cohorts", "privacy for clients, who are drawn in secret", error) &&
         flags_check_apart(flags, "sampling-rate", "clients-per-round", error);
}

static bool check_privacy_for_examples(const Flags *flags, const PrivacyOptions *privacy,
                                       Error *error) {
  if (privacy->has_noise_seed && (execution_is_remote(flags) || flags_use(flags, "mpi")))
    return fail(error, HANSA_USAGE_ERROR,
                "workers draw their own noise, which --noise-seed cannot reach");
  return refuse_pairing(flags, "central-noise", "privacy for examples, whose noise clients add",
                        error) &&
         (privacy->sampling == SAMPLING_POISSON ||
          refuse_pairing(flags, "sampling", "privacy for examples, whose batches are Poisson",
                         error)) &&
         refuse_pairing(flags, "straggler-rate", "privacy for examples", error) &&
         refuse_pairing(flags, "epochs",
                        "privacy for examples, which needs a fixed number of --steps", error);
}

static bool check_test_is_separate(const DataOptions *options, Error *error) {
  Names tests = options->test_paths, data = options->paths;
  for (size_t i = 0; i < tests.count; i++)
    for (size_t j = 0; j < data.count; j++) {
      if (!file_is_same(tests.items[i], data.items[j])) continue;
      error_set(error, HANSA_USAGE_ERROR,
                "--test '%s' is also the training data, and the epsilon would not cover its scores",
                tests.items[i]);
      return fail_hint(error, "test on other rows, or leave --test out");
    }
  return true;
}

bool train_can_share_noise(const TrainRequest *request) {
  return request->data.paths.count == 0 && request->privacy.unit == UNIT_CLIENT &&
         privacy_can_share(&request->privacy);
}

static bool check_privacy(const Flags *flags, const TrainRequest *request, Error *error) {
  static const char *const dependent[] = {"delta",         "privacy-unit", "sampling",
                                          "sampling-rate", "noise-seed",   "accountant",
                                          "central-noise"};
  const PrivacyOptions *privacy = &request->privacy;
  if (!privacy_check_sharing(flags,
                             train_can_share_noise(request)
                                 ? NULL
                                 : "in training that takes --epsilon, --secure-aggregation and the "
                                   "unit client, with no --central-noise or --noise-seed",
                             error))
    return false;
  if (!privacy_is_asked(privacy)) {
    for (size_t i = 0; i < COUNT_OF(dependent); i++)
      if (!flags_check_needs(flags, dependent[i], "epsilon", error)) return false;
    return true;
  }
  if (privacy->has_clip && privacy->clip < 1e-20)
    return fail(error, HANSA_USAGE_ERROR, "--clip must be above 0");
  if (privacy->has_sampling_rate && privacy->sampling_rate == 0)
    return fail(error, HANSA_USAGE_ERROR, "--sampling-rate must be above 0");
  if (class_weighting_is_balanced(&request->program.class_weighting)) {
    error_set(error, HANSA_USAGE_ERROR,
              "--class-weight balanced counts the rows of each class, which no epsilon covers");
    return fail_hint(error, "give weights that are public, as in --class-weight no=1,yes=5");
  }
  return check_test_is_separate(&request->data, error) &&
         refuse_pairing(flags, "baselines", "privacy", error) &&
         refuse_pairing(flags, "patience", "privacy, whose rounds are fixed", error) &&
         refuse_pairing(flags, "until-converged", "privacy, whose rounds are fixed", error) &&
         (privacy->unit == UNIT_CLIENT ? check_privacy_for_clients(flags, error)
                                       : check_privacy_for_examples(flags, privacy, error));
}

bool train_request_check(const Flags *flags, const TrainRequest *request, Error *error) {
  if (request->patience > 0 && request->eval_every == 0)
    return fail(error, HANSA_USAGE_ERROR, "--patience counts tests, so --eval-every cannot be 0");
  return flags_check_needs(flags, "resume", "out", error) &&
         flags_check_needs(flags, "tensorboard", "out", error) &&
         flags_check_needs(flags, "checkpoint-every", "out", error) &&
         flags_check_apart(flags, "epochs", "steps", error) &&
         parts_check(&request->program.parts, error) && check_privacy(flags, request, error) &&
         execution_check_flags(flags, request->data.paths.count == 0, error);
}

double train_expected_clients(const TrainRequest *request, const Dataset *dataset) {
  double rate = request->privacy.sampling_rate, count = (double)dataset->client_count;
  return dataset->is_remote ? count
         : rate > 0         ? rate * count
                            : fmin((double)request->clients_per_round, count);
}

PrivacySettings train_privacy_settings(const TrainRequest *request, const Dataset *dataset) {
  const PrivacyOptions *privacy = &request->privacy;
  double expected = train_expected_clients(request, dataset);
  return (PrivacySettings){
      privacy->unit,
      privacy->noise_multiplier,
      privacy->has_clip ? privacy->clip : 1,
      privacy->unit == UNIT_EXAMPLE           ? (double)request->clients.batch_size
      : privacy->sampling == SAMPLING_POISSON ? expected
                                              : fmax(rint(expected), 1),
      privacy->has_sampling_rate ? privacy->sampling_rate : DEFAULT_EXAMPLE_RATE,
      .steps = request->clients.steps > 0 ? request->clients.steps : DEFAULT_PRIVATE_STEPS,
      .quorum = privacy_quorum(privacy, dataset->client_count)};
}
