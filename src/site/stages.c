#include "site/stages.h"

#include <string.h>

#include "clients/fit_program.h"
#include "clients/query.h"
#include "privacy/noise_terms.h"
#include "site/records/shown_code.h"

/* Frees the digests. The job's key keeps the values of two jobs apart. */
static Value *write_permit(bool ok, const SiteJob *job, Digests *digests, Error *error) {
  Text text = {0};
  text_add(&text, "%s/%s/%s", job->key.text, job->digests.whole.text, job->digests.as_typed.text);
  for (size_t i = 0; i < digests->count; i++) text_add(&text, " %s", digests->items[i].text);
  char *joined = ok ? text_finish(&text, error) : NULL;
  Value *permit = joined != NULL ? value_string(joined, strlen(joined), error) : NULL;
  memory_free(joined);
  memory_free(text.items);
  memory_free(digests->items);
  return permit;
}

/* As the coordinator builds it, from what it has agreed with all the sites. */
static TrainingProgram *build_program(const Policy *policy, const SiteJob *job,
                                      const Wire__ClientRequest *request, Parts parts,
                                      Error *error) {
  const TrainRequest *asked = &job->asked.train;
  ProgramSettings settings = asked->program;
  settings.parts = parts;
  if (request->n_class_rows == job->dataset->class_count)
    settings.class_weighting.rows = request->class_rows;
  settings.round_rows = request->round_rows;
  Dataset agreed = *job->dataset;
  agreed.is_remote = true;
  agreed.client_count = request->client_count;
  agreed.test.ranges = agreed.train.ranges;
  PrivacySettings privacy = train_privacy_settings(asked, &agreed);
  if (!asked->privacy.has_noise_multiplier) privacy.multiplier = request->noise_multiplier;
  privacy.hides_losses = request->hides_losses;
  privacy.hides_metrics = request->hides_metrics;
  return training_program_create(policy->serve->types, &settings, &agreed,
                                 privacy_is_asked(&asked->privacy) ? &privacy : NULL, error);
}

/* The owner has approved these, as part of the job's digest. */
static bool list_own_code(const Wire__ClientRequest *request, Digests *digests, Error *error) {
  for (size_t i = 0; i < request->n_stages; i++) {
    Digest digest;
    snprintf(digest.text, sizeof digest.text, "%s", request->stages[i]);
    if (!list_push(digests, digest, error)) return false;
  }
  return true;
}

static bool lists_stages(const Wire__ClientRequest *request, const Digests *digests) {
  for (size_t i = 0; i < request->n_stages && i < digests->count; i++)
    if (strcmp(request->stages[i], digests->items[i].text) != 0) return false;
  return request->n_stages == digests->count;
}

/* A caller could show one text and run another. The text is compiled only once it is approved. */
static bool check_shown_source(const Policy *policy, const SiteJob *job,
                               const Wire__ClientRequest *request, Parts parts, Error *error) {
  Arena arena = {0};
  Digests digests = {0};
  Error cause = {0};
  bool ok = policy_lists(policy, &job->digests.whole) ||
            shown_code_recall(policy->state, &job->digests.whole, &arena, &parts, error);
  if (ok && parts.sources != NULL) {
    TrainingProgram *program = build_program(policy, job, request, parts, &cause);
    ok = program != NULL && training_program_digest_stages(program, &digests, &cause) &&
         lists_stages(request, &digests);
    training_program_destroy(program);
  }
  memory_free(digests.items);
  arena_destroy(&arena);
  if (ok || error->status != HANSA_OK) return ok;
  error_set_code(error, CODE_DENIED,
                 "the job's stages are not those of the source that the owner was shown%s%.500s",
                 cause.status != HANSA_OK ? ": " : "", cause.message);
  return fail_hint(error, "use the release of Hansa that the site has");
}

Value *stages_permit_training(const Policy *policy, const SiteJob *job,
                              const Wire__ClientRequest *request, Error *error) {
  Digests digests = {0};
  Parts parts = job->asked.train.program.parts;
  parts.names[PART_TASK] = job->merged.train.data.task;
  TrainingProgram *program =
      request->has_own_code ? NULL : build_program(policy, job, request, parts, error);
  bool ok = (request->has_own_code ? check_shown_source(policy, job, request, parts, error)
                                   : program != NULL) &&
            policy_judge_training(policy, job, program, error) &&
            (program != NULL ? training_program_digest_stages(program, &digests, error)
                             : list_own_code(request, &digests, error));
  training_program_destroy(program);
  return write_permit(ok, job, &digests, error);
}

Value *stages_permit_scoring(const Policy *policy, const SiteJob *job,
                             const Wire__ClientRequest *request, Error *error) {
  Types *types = policy->serve->types;
  Digests digests = {0};
  if (request->has_own_code)
    return write_permit(list_own_code(request, &digests, error), job, &digests, error);
  ScoredModel model;
  ScoringProgram scoring = {0};
  TrainingProgram *program =
      scoring_rebuild(types, &job->asked.train.program.parts, job->dataset, &model, error);
  bool ok = program != NULL && policy_judge_scoring(policy, job, &model, error) &&
            scoring_program_for_sites(&scoring, &model) &&
            scoring_program_digest_stages(&scoring, types, &digests, error);
  scoring_program_destroy(&scoring);
  training_program_destroy(program);
  return write_permit(ok, job, &digests, error);
}

Value *stages_permit_query(const Policy *policy, const SiteJob *job, const Wire__Question *question,
                           const Type *type, Error *error) {
  Types *types = policy->serve->types;
  Digests digests = {0};
  Compilation compilation;
  const Node *lambda = compilation_open(&compilation, types, NULL, 0, (Names){0}, false, error)
                           ? query_trace(&compilation, question, type)
                           : NULL;
  bool ok = lambda != NULL && digest_stages(types, lambda, &digests, error);
  compilation_close(&compilation);
  return write_permit(ok, job, &digests, error);
}

Value *stages_permit_fit(const Policy *policy, const SiteJob *job, size_t capacity, Error *error) {
  Types *types = policy->serve->types;
  Digests digests = {0};
  Compilation compilation;
  FitProgram program = {.sizes.capacity = capacity < MAX_CAPACITY ? capacity : MAX_CAPACITY},
             own = {0};
  const FitOptions *options = &job->merged.fit;
  FitOptions alone = *options;
  bool ok = compilation_open(&compilation, types, NULL, 0, (Names){0}, false, error);
  if (ok && !job->only_scores)
    ok = fit_program_build(&program, &compilation, options, &job->design, true) &&
         statistic_digest_stages(&program.statistic, types, &digests, error);
  if (ok && !job->only_scores && alone.is_by_site &&
      fit_options_for_one_client(&alone, &job->design))
    ok = fit_program_build(&own, &compilation, &alone, &job->design, true) &&
         statistic_digest_stages(&own.statistic, types, &digests, error);
  if (ok && (job->only_scores || options->leaves_one_out)) {
    const Node *scoring = fit_program_trace_scoring(&compilation, options, &job->design, true);
    ok = scoring != NULL && digest_stages(types, scoring, &digests, error);
  }
  if (ok && !job->only_scores && options->regression == REGRESSION_KAPLAN_MEIER) {
    const Node *lambda = fit_program_trace_size(&program, &compilation, "capacity");
    ok = lambda != NULL && digest_stages(types, lambda, &digests, error);
  }
  fit_program_destroy(&program);
  fit_program_destroy(&own);
  compilation_close(&compilation);
  return write_permit(ok, job, &digests, error);
}

JobDigests stages_job(const Value *permit) {
  String text = noise_terms_rest(permit);
  Label start;
  JobDigests job = {0};
  snprintf(start.text, sizeof start.text, "%.*s", (int)text.length, text.bytes);
  sscanf(start.text, "%*[^/]/%64[^/]/%64[^ ]", job.whole.text, job.as_typed.text);
  return job;
}

bool stages_check(const Value *permit, const Digest *program, Error *error) {
  const String *listed = permit != NULL ? permit->data : NULL;
  /* The space passes over the job's own digests, which are of bytes that a caller chooses. */
  Label word;
  snprintf(word.text, sizeof word.text, " %s", program->text);
  if (listed != NULL && memmem(listed->bytes, listed->length, word.text, strlen(word.text)) != NULL)
    return true;
  error_set_code(
      error, CODE_DENIED,
      "a site runs only the stages that it builds from a job, and the program %s is not one",
      program->text);
  return fail_hint(error, "use the release of Hansa that the site has");
}
