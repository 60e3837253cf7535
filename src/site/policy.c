#include "site/policy.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "clients/query.h"
#include "clients/tabulation/tabulation.h"
#include "site/settings.h"

/* The delta that goes with LARGEST_EPSILON. */
#define USUAL_DELTA 1e-5

bool policy_lists(const Policy *policy, const Digest *digest) {
  Names allowed = policy->own->allowed;
  for (size_t i = 0; i < allowed.count; i++)
    if (strcasecmp(allowed.items[i], digest->text) == 0) return true;
  return false;
}

static Decision decision_on(const Policy *policy, const Digest *digest) {
  Decision decision = policy->state != NULL ? requests_find(policy->state, digest) : DECISION_NONE;
  return decision != DECISION_DENIED && policy_lists(policy, digest) ? DECISION_APPROVED : decision;
}

Decision policy_decision(const Policy *policy, const JobDigests *job) {
  Decision decision = decision_on(policy, &job->whole);
  if (decision > DECISION_WAITING || job->as_typed.text[0] == '\0') return decision;
  Decision of_typed = decision_on(policy, &job->as_typed);
  return of_typed > DECISION_WAITING ? of_typed : decision;
}

bool policy_relies_on_noise(const Policy *policy, const SiteJob *job) {
  return policy_has_budget(policy) || ((job->use == USE_TRAINING || job->use == USE_ANALYSIS) &&
                                       privacy_is_asked(&job->asked.train.privacy) &&
                                       job->asked.train.privacy.unit == UNIT_EXAMPLE);
}

RandomKey policy_secret_key(const Policy *policy, const char *const *words, size_t count) {
  Hash hash;
  hash_begin(&hash);
  hash_add_text(&hash, policy->secret.text);
  for (size_t i = 0; i < count; i++) hash_add_text(&hash, words[i] != NULL ? words[i] : "");
  Digest digest = hash_finish(&hash);
  return random_fold_text(random_key(0), digest.text, strlen(digest.text));
}

bool policy_unless_approved(const Policy *policy, const SiteJob *job, const char *other_cure,
                            Error *error) {
  Decision decision = policy_decision(policy, &job->digests);
  Error cause = *error;
  if (decision == DECISION_APPROVED) return *error = (Error){0}, true;
  if (decision == DECISION_DENIED) {
    error_set_code(error, CODE_DENIED, "the site's owner has denied this job: %s", cause.message);
    return fail_hint(error, "%s, or talk to the owner about request %.*s", other_cure,
                     REQUEST_ID_LENGTH, job->digests.whole.text);
  }
  error_set_code(error, CODE_UNAPPROVED, "%s", cause.message);
  return fail_hint(
      error,
      "%s, or have the site's owner approve this job, with `hansa site approve` or --allow %s",
      other_cure, job->digests.whole.text);
}

/* ---- The request ---- */

static bool counts_first_rows(const SiteJob *job, const Wire__ClientRequest *request) {
  return job->asked.query.max_per_client > 0 && request->observed <= OBSERVE_NUMBERS;
}

/* An owner approves a command's flags, which must not then serve another command. */
static bool is_of_one_command(const SiteJob *job, const Wire__ClientRequest *request) {
  const char *query = job->asked.query.name;
  if (request->only_describes && job->use != USE_COLUMN_LIST && job->use != USE_STATISTICS)
    return false;
  if (query == NULL) return (job->asked.fit.formula != NULL) == (job->use == USE_FIT);
  return job->asked.fit.formula == NULL &&
         job->use == (strcmp(query, "survival") == 0 ? USE_FIT : USE_ANALYSIS);
}

/* No approval would let it run, so no owner is asked. */
static bool filters_on_kept_column(const SiteJob *job, Names offered) {
  Names filters = job->merged.train.data.where;
  for (size_t i = job->free_filter_count; i < filters.count; i++)
    if (settings_filter_column(filters.items[i], offered) == NULL) return true;
  return false;
}

bool policy_judge_request(const Policy *policy, const SiteJob *job,
                          const Wire__ClientRequest *request, Names offered, Error *error) {
  size_t filters = job->merged.train.data.where.count;
  const char *cure = NULL;
  if (filters - job->own_filter_count > MAX_CALLER_FILTERS) {
    error_set_code(error, CODE_DENIED, "a site takes at most %d filters", MAX_CALLER_FILTERS);
    return fail_hint(error, "give --where less often");
  }
  if (request->only_scores &&
      ((job->use != USE_SCORING && job->use != USE_FIT) || request->description[0] == '\0')) {
    error_set_code(error, CODE_DENIED, "a job that only scores a model has asked for more");
    return fail_hint(error, "use the release of Hansa that the site has");
  }
  if (!is_of_one_command(job, request)) {
    error_set_code(error, CODE_DENIED, "the job asks for what its command would not");
    return fail_hint(error, "use the release of Hansa that the site has");
  }
  if (filters_on_kept_column(job, offered) && !policy_lists(policy, &job->digests.whole)) {
    error_set_code(error, CODE_DENIED,
                   "the job has a filter that this site does not offer, on a column that it lacks "
                   "or withholds");
    return fail_hint(error, "check its name with `hansa data`; the site's --offer-where can open a "
                            "filter on a withheld column, and --allow cannot");
  }
  if (site_job_has_model(job) && request->has_own_code) {
    error_set_code(error, CODE_DENIED, "the job has code of its own, which has not been approved");
    cure = "use parts that `hansa show` lists";
  } else if (filters > job->free_filter_count) {
    error_set_code(error, CODE_DENIED, "the job has a filter that this site does not offer");
    cure = "leave out --where, or use one that the site gives to --offer-where";
  } else if (job->merged.train.data.maps.count > policy->own->data.maps.count) {
    error_set_code(error, CODE_DENIED, "a caller's --map could join a rare value to a common one");
    cure = "have the site give itself that --map";
  } else if (job->use == USE_ANALYSIS && counts_first_rows(job, request)) {
    error_set_code(error, CODE_DENIED, "--max-per-client would choose rows by their place");
    cure = "leave it out";
  } else if (policy->own->approves_each ||
             policy_decision(policy, &job->digests) == DECISION_DENIED) {
    error_set_code(error, CODE_DENIED, "the job runs here only with the owner's approval");
    cure = "leave the site out";
  }
  return cure == NULL || policy_unless_approved(policy, job, cure, error);
}

/* The site has read every array once, so no column that it accepts can fail by a row's value. */
static bool judge_arrays(const BatchColumns *arrays, const BatchColumns *batch, Error *error) {
  BatchColumns usual = batch_columns_usual(ENCODING_CLASS);
  const BatchColumn *unsafe = batch_columns_find_unsafe(batch->count > 0 ? batch : &usual, arrays);
  if (unsafe == NULL && !batch->compares_rows) return true;
  Text held = {0};
  for (size_t i = 0; i < arrays->count; i++)
    text_add(&held, "%s%s as %s", i > 0 ? ", " : "", arrays->items[i].name,
             dtype_name(arrays->items[i].dtype));
  error_set_code(error, CODE_DENIED,
                 "this site has a budget, so it gives its arrays only as they are, and not '%s' as "
                 "the job asks; it has %.500s",
                 (unsafe != NULL ? unsafe : batch->items)->name,
                 held.items != NULL ? held.items : "");
  memory_free(held.items);
  return fail_hint(error,
                   "in Python, give loss= and an example= with those columns; for classes in "
                   "x and y, the site may have a schema instead");
}

bool policy_judge_columns(const Policy *policy, const SiteJob *job,
                          const Wire__ClientRequest *request, bool are_of_task, BatchColumns *batch,
                          Error *error) {
  BatchColumns arrays = site_named_arrays(policy->own, policy->serve->attachments);
  if (arrays.count > 0 && policy_has_budget(policy)) return judge_arrays(&arrays, batch, error);
  bool is_usual = batch->count == 0 ? !site_job_has_model(job) : batch_columns_are_usual(batch);
  if (is_usual || policy->own->data.task != NULL) return true;
  if (policy_has_budget(policy)) {
    error_set_code(error, CODE_DENIED,
                   "this site has a budget, so only it may choose a task with such columns");
    return fail_hint(error, "start the site with the same --task");
  }
  if (policy->min_rows == 0 || are_of_task) return true;
  if (!request->has_own_code || batch->count == 0) {
    error_set_code(error, CODE_DENIED, "the job's columns are not those of its task");
    return fail_hint(error, "use the release of Hansa that the site has");
  }
  /* The owner approves the training, and with it the columns. Agreeing comes before that, and a
   * value that a column cannot hold fails it, so a caller who chose the bounds could search for the
   * greatest. */
  if (!site_job_has_model(job)) batch_columns_widen(batch);
  return true;
}

/* ---- The rows ---- */

/* Dropping some of the filters gives another question, which could be subtracted from this one. */
static bool leaves_out_few(const Policy *policy, const SiteJob *job) {
  size_t sets = (size_t)1 << (job->merged.train.data.where.count - job->own_filter_count);
  for (size_t dropped = 1; dropped < sets; dropped++) {
    size_t regained = 0;
    for (size_t failed = 1; failed < sets; failed++)
      regained += (failed & ~dropped) == 0 ? job->rows_by_failures[failed] : 0;
    if (policy_is_thin(policy, regained)) return true;
  }
  return false;
}

bool policy_judge_selection(const Policy *policy, const SiteJob *job, size_t rows, Error *error) {
  if (!policy_is_thin(policy, rows) && !leaves_out_few(policy, job)) return true;
  if (job->merged.train.data.where.count == job->own_filter_count) {
    error_set_code(error, CODE_DENIED, "this site has fewer than %zu rows", policy->min_rows);
    return fail_hint(error, "leave the site out, or train with --privacy-unit example");
  }
  error_set_code(error, CODE_DENIED,
                 "a filter keeps, or leaves out, fewer than %zu of this site's rows",
                 policy->min_rows);
  return fail_hint(error, "use a filter that divides the rows more evenly, or none");
}

bool policy_judge_naming(const Policy *policy, const SiteJob *job, Error *error) {
  if (job->grouped.frame.client_name == NULL || !policy_demands_masks(policy)) return true;
  error_set_code(error, CODE_DENIED,
                 "this site gives only masked sums, and '" CLIENT_COLUMN "' would show its own");
  return policy_unless_approved(policy, job, "use the table's own columns", error);
}

/* ---- Training ---- */

size_t policy_rows_in_round(const SiteJob *job) {
  const ClientOptions *options = &job->merged.train.clients;
  double all = (double)job->dataset->train.count,
         read = (double)options->steps * (double)options->batch_size;
  return (size_t)(read > 0 ? fmin(read, all) : all);
}

static bool judge_batches(const Policy *policy, const SiteJob *job, Error *error) {
  size_t read = policy_rows_in_round(job), unread = job->dataset->train.count - read;
  if (unread > 0 && job->merged.train.clients.keeps_order) {
    error_set_code(error, CODE_DENIED,
                   "--no-shuffle with --steps would choose rows by their place");
    return fail_hint(error, "leave one of them out");
  }
  if (!policy_is_thin(policy, read) && !policy_is_thin(policy, unread)) return true;
  error_set_code(error, CODE_DENIED,
                 "an update would rest on fewer than %zu of this site's rows, or on all but so few",
                 policy->min_rows);
  return fail_hint(error, "change --steps or --batch-size, or use --epochs in place of --steps");
}

/* Two classes need only one set of weights, so a last layer that has two is counted as half. */
static size_t count_fitted(const TrainingProgram *program, const Dataset *dataset) {
  const Type *weights = program->model->fields[0].type;
  size_t count = 0;
  for (size_t i = 0; i < program->model->leaf_count; i++) {
    const Shape *shape = &type_leaf(program->model, i)->shape;
    bool is_last = i < weights->leaf_count && i + 2 >= weights->leaf_count;
    count +=
        shape_elements(shape) /
        (dataset->class_count == 2 && is_last && shape->rank > 0 && shape->dims[0] == 2 ? 2 : 1);
  }
  return count;
}

/* Rows that are held out count too, but not so far that they could hide a tiny training set. */
static size_t count_room(const Dataset *dataset) {
  size_t training = dataset->train.count,
         all = dataset->has_separate_test ? training : dataset->row_count;
  return (all < training * 3 / 2 ? all : training * 3 / 2) / ROWS_A_NUMBER;
}

static bool find_epsilon(TrainingProgram *program, PrivacyUnit unit, double rounds, double delta,
                         double *epsilon, Error *error) {
  Mechanisms mechanisms = {0};
  Charges charges = {0};
  bool ok = mechanism_check(&program->compilation.builder, training_lambda(program, TRAINING_NEXT),
                            (Demands){unit, SIZE_MAX, .distrusts_server = unit == UNIT_CLIENT},
                            &mechanisms);
  for (size_t i = 0; ok && i < mechanisms.count; i++) {
    const Mechanism *each = &mechanisms.items[i];
    ok = charges_add(&charges, (Charge){each->deviation, each->rate, false, each->count * rounds},
                     error);
  }
  ok = ok && accountant_epsilon(ACCOUNTANT_PLD, &charges, delta, epsilon, error);
  memory_free(mechanisms.items);
  memory_free(charges.items);
  return ok;
}

/* A small model needs noise only in place of the fewest rows, which is a rule for each update. A
 * large one could learn every row over its rounds. A budget is the owner's own bound. */
static bool judge_noise(const Policy *policy, const SiteJob *job, TrainingProgram *program,
                        bool is_large, Error *error) {
  const PrivacyOptions *asked = &job->asked.train.privacy;
  double epsilon = 0, rounds = is_large ? (double)job->asked.train.rounds : 1;
  if (policy_has_budget(policy)) return true;
  if (!find_epsilon(program, UNIT_EXAMPLE, rounds, USUAL_DELTA, &epsilon, error)) return false;
  if (epsilon <= LARGEST_EPSILON * 1.001) return true;
  error_set_code(
      error, CODE_DENIED,
      "the noise gives %s an epsilon of %.3g, and this site counts only up to %g as privacy",
      is_large ? "this large model" : "a single round", epsilon, LARGEST_EPSILON);
  /* An approval of --epsilon is not one of whatever noise the caller then names. */
  if (asked->has_epsilon && !asked->has_noise_multiplier && !(epsilon <= 2 * asked->epsilon))
    return fail_hint(error, "lower --epsilon or --delta");
  return policy_unless_approved(policy, job, "lower --epsilon", error);
}

/* The caller works out the noise for its --epsilon, and could name less. */
static bool judge_shared_noise(const SiteJob *job, TrainingProgram *program, Error *error) {
  const TrainRequest *asked = &job->asked.train;
  double epsilon = INFINITY;
  if (privacy_quorum(&asked->privacy, 0).needed == 0) return true;
  if (!find_epsilon(program, UNIT_CLIENT, (double)asked->rounds, asked->privacy.delta, &epsilon,
                    error))
    return false;
  if (asked->privacy.has_noise_multiplier || epsilon <= asked->privacy.epsilon * 1.001) return true;
  error_set_code(error, CODE_DENIED,
                 "over %zu rounds the noise gives an epsilon of %.4g, and the job says %.10g",
                 asked->rounds, epsilon, asked->privacy.epsilon);
  return fail_hint(error, "resume with the --rounds that the run began with");
}

/* An outer quantile would learn the greatest or the least label. */
static bool judge_share(const Policy *policy, const SiteJob *job, const TrainingProgram *program,
                        Error *error) {
  double share = program->task_facts.least_share;
  if (share * (double)job->dataset->train.count * (1 + 1e-9) >= (double)policy->min_rows)
    return true;
  error_set_code(error, CODE_DENIED,
                 "one of the model's outputs rests on %.3g%% of the rows, which at this site are "
                 "fewer than %zu",
                 100 * share, policy->min_rows);
  return policy_unless_approved(policy, job, "choose quantiles nearer the middle", error);
}

bool policy_judge_training(const Policy *policy, const SiteJob *job, TrainingProgram *program,
                           Error *error) {
  size_t fitted = program == NULL         ? 0
                  : program->model->known ? count_fitted(program, job->dataset)
                                          : SIZE_MAX,
         room = count_room(job->dataset);
  if (policy_relies_on_noise(policy, job))
    return program == NULL || judge_noise(policy, job, program, fitted > room, error);
  if (!judge_batches(policy, job, error) ||
      (program != NULL &&
       (!judge_shared_noise(job, program, error) || !judge_share(policy, job, program, error))))
    return false;
  /* The library's one such algorithm gives no sum of fewer rows than the site tells it. */
  if (fitted <= room || training_has_cache(program)) return true;
  error_set_code(error, CODE_DENIED,
                 "the model has %zu fitted numbers, and this site allows %zu: one for each %d rows",
                 fitted, room, ROWS_A_NUMBER);
  return policy_unless_approved(
      policy, job,
      "use a smaller model, or protect each row with --privacy-unit example and "
      "--epsilon",
      error);
}

bool policy_judge_scoring(const Policy *policy, const SiteJob *job, const ScoredModel *model,
                          Error *error) {
  if (scored_model_is_understood(model)) return true;
  error_set_code(error, CODE_DENIED,
                 "a site can check only predictions of numbers, or of up to 100 classes or labels");
  return policy_unless_approved(policy, job, "score such a model", error);
}

/* ---- Analysis ---- */

/* Histograms and quantiles find their range from sums. The library's `extremes` is for no query. */
static bool serves_query(const char *function, const char *query) {
  static const struct {
    const char *query, *functions[5];
  } uses[] = {{"count", {"count"}},
              {"sum", {"exact_sum", "bounded_sum"}},
              {"mean", {"mean"}},
              {"variance", {"variance"}},
              {"histogram", {"histogram", "quantiles", "count", "mean", "variance"}},
              {"quantiles", {"quantiles", "count", "mean", "variance"}},
              {"describe", {"describe.counts", "describe.moments", "describe.neighbours"}},
              {"crosstab", {"describe.counts"}},
              {"correlation", {"correlation.pearson"}}};
  for (size_t i = 0; i < COUNT_OF(uses); i++)
    for (size_t j = 0; j < COUNT_OF(uses[i].functions) && uses[i].functions[j] != NULL; j++)
      if (strcmp(uses[i].query, query) == 0 && strcmp(uses[i].functions[j], function) == 0)
        return true;
  return false;
}

static bool is_within_limits(const Wire__Question *question) {
  size_t most_groups = strcmp(question->function, "describe.counts") == 0 ? MAX_PLACES : MAX_GROUPS;
  return question->n_shares <= MAX_SHARES && question->groups <= most_groups &&
         question->bins <= MAX_GROUPS && question->capacity <= 8 * MAX_CAPACITY;
}

static bool follows_from_job(const SiteJob *job, const Wire__ClientRequest *request) {
  const Wire__Question *question = request->question;
  if (question == NULL)
    return request->kind != WIRE__CLIENT_REQUEST__KIND__ROWS &&
           request->kind != WIRE__CLIENT_REQUEST__KIND__KEYS &&
           request->kind != WIRE__CLIENT_REQUEST__KIND__LEVELS &&
           request->kind != WIRE__CLIENT_REQUEST__KIND__WITHHELD;
  bool is_keyed = strcmp(question->function, "keyed") == 0;
  if (!is_within_limits(question)) return false;
  if (job->use != USE_ANALYSIS) return is_keyed;
  return (is_keyed ? request->kind != WIRE__CLIENT_REQUEST__KIND__ROWS
                   : request->kind != WIRE__CLIENT_REQUEST__KIND__KEYS &&
                         serves_query(question->function, job->asked.query.name)) &&
         (request->observed == OBSERVE_WORDS) == job->asked.query.splits_words &&
         (request->longest == LONGEST_KEY || request->longest == LONGEST_PRIVATE_KEY) &&
         (question->most == 0 || question->most == PRIVATE_MOST ||
          question->most == job->asked.query.max_per_client);
}

bool policy_judge_question(const SiteJob *job, const Wire__ClientRequest *request, Error *error) {
  bool asks_withheld = job->use == USE_FIT && request->kind == WIRE__CLIENT_REQUEST__KIND__WITHHELD;
  if (job->use == USE_TRAINING || asks_withheld || follows_from_job(job, request)) return true;
  error_set_code(error, CODE_DENIED, "the question is not one that the job would ask");
  return fail_hint(error, "use the release of Hansa that the site has");
}
