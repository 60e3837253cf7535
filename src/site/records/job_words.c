#include "site/records/job_words.h"

#include "clients/tabulation/grouped_frame.h"
#include "data/formula/formula.h"
#include "site/settings.h"

/* The most of a caller's text that is kept. The rest is counted. */
enum { LONGEST_FLAGS = 200000 };

static const char *command_of(const Wire__ClientRequest *request) {
  if (request->only_scores) return "eval";
  if (request->only_describes) return "data";
  for (size_t i = 0; i < request->n_options; i++)
    if (strcmp(request->options[i]->name, "query") == 0) return "analyze";
  return request->has_design ? "fit" : "train";
}

bool job_words_attach_flags(const Wire__ClientRequest *request, json_object *object, Error *error) {
  Text text = {0};
  size_t i = 0;
  for (; i < request->n_options; i++) {
    const Wire__Setting *setting = request->options[i];
    String value = bytes_of(setting->value);
    if (text.count + strlen(setting->name) + value.length > LONGEST_FLAGS) break;
    char *word = memory_copy_text(value.bytes, value.length, error);
    if (word == NULL) return memory_free(text.items), false;
    text_add(&text, "%s--%s ", i > 0 ? " " : "", setting->name);
    text_add_shell_word(&text, word);
    memory_free(word);
  }
  if (i < request->n_options)
    text_add(&text, " and %zu more, too long to show", request->n_options - i);
  return json_attach_built(object, "flags", &text, error) &&
         json_attach_text(object, "command", command_of(request), error);
}

/* `before` and the names, in quotes, unless there are none. */
static void add_names(Text *text, const char *before, Names names, const char *last_joint) {
  for (size_t i = 0; i < names.count; i++)
    text_add(text, "%s'%s'",
             i == 0                 ? before
             : i + 1 == names.count ? last_joint
                                    : ", ",
             names.items[i]);
}

static void add_name(Text *text, const char *before, const char *name) {
  add_names(text, before, (Names){&name, name != NULL}, "");
}

/* ---- What it asks ---- */

static void add_query(Text *text, const QueryOptions *query) {
  static const char *const phrases[][2] = {{"count", "the number of rows"},
                                           {"histogram", "a count of the rows with each value"},
                                           {"distinct", "the number of different values"},
                                           {"heavy-hitters", "the commonest values"},
                                           {"describe", "a table of counts, means and quartiles"},
                                           {"crosstab", "a cross-table of counts"},
                                           {"correlation", "the correlations"},
                                           {"survival", "survival curves"}};
  size_t i = 0;
  while (i < COUNT_OF(phrases) && strcmp(phrases[i][0], query->name) != 0) i++;
  text_add(text, "%s%s", i < COUNT_OF(phrases) ? "" : "the ",
           i < COUNT_OF(phrases) ? phrases[i][1] : query->name);
  add_names(text, query->splits_words ? " of the words in " : " of ", query->columns, " and ");
  add_name(text, " of the time ", query->time);
  add_name(text, " to the event ", query->event);
  add_names(text, ", for each ", query->group_by, " and ");
}

static void add_regression(Text *text, const FitOptions *fit) {
  if (fit->regression == REGRESSION_COX)
    text_add(text, "a Cox regression");
  else
    text_add(text, "a %s regression", fit->family);
  add_name(text, ", ", fit->formula);
  add_name(text, ", weighted by ", fit->weights);
  if (fit->is_by_site) text_add(text, ", and this site's own estimates");
}

static void add_model(Text *text, const SiteJob *job, const Wire__ClientRequest *request) {
  const Parts *parts = &job->asked.train.program.parts;
  /* A part that is the caller's own is left out of the flags, and so looks like a default. */
  if (request->has_own_code && !flags_use(&job->asked_flags, "model"))
    text_add(text, "a model");
  else
    add_name(text, "the model ", parts->names[PART_MODEL]);
  add_names(text, " to predict ", job->merged.train.data.labels, " and ");
  add_name(text, ", as the task ", job->asked.train.data.task);
  if (flags_use(&job->asked_flags, "algorithm"))
    add_name(text, ", with the algorithm ", parts->names[PART_ALGORITHM]);
  if (request->has_own_code) text_add(text, ", with code of the caller's own");
}

static void add_purpose(Text *text, const SiteJob *job, const Wire__ClientRequest *request) {
  if (request->only_scores) text_add(text, "the scores of ");
  if (request->only_describes) {
    text_add(text, "a description of the columns");
  } else if (job->asked.query.name != NULL) {
    add_query(text, &job->asked.query);
  } else if (request->has_design) {
    add_regression(text, &job->asked.fit);
  } else {
    /* Its code comes once the columns are agreed, and is judged then. */
    if (request->has_own_code && request->n_stages == 0)
      text_add(text, "to agree on the columns, in order ");
    if (!request->only_scores) text_add(text, "to train ");
    add_model(text, job, request);
  }
}

/* ---- Its columns ---- */

typedef struct {
  Names offered;
  Arena arena;
  LIST(const char *) names;
  bool takes_all; /* of the offered ones, or some that only reading the table would tell */
} Used;

static bool use(Used *used, const char *name, Error *error) {
  return name == NULL || names_hold((Names){used->names.items, used->names.count}, name) ||
         list_push(&used->names, name, error);
}

/* An item that is not a column's name is a list with commas. */
static bool use_all(Used *used, Names items, Error *error) {
  for (size_t i = 0; i < items.count; i++) {
    const char *gaps = names_hold(used->offered, items.items[i]) ? "" : ",";
    for (const char *at = items.items[i], *name; *(at += strspn(at, gaps)) != '\0';
         at += strlen(name))
      if ((name = arena_copy_text(&used->arena, at, strcspn(at, gaps), error)) == NULL ||
          !use(used, name, error))
        return false;
  }
  return true;
}

static bool use_form(Used *used, const Form *form, Error *error) {
  for (; form != NULL; form = form->next) {
    used->takes_all |= form->kind == FORM_DOT;
    if ((form->kind == FORM_NAME && !use(used, form->text, error)) ||
        !use_form(used, form->left, error) || !use_form(used, form->right, error))
      return false;
  }
  return true;
}

static bool use_formula(Used *used, const char *text, Error *error) {
  Formula formula;
  if (text == NULL) return true;
  if (!formula_parse("--formula", text, &used->arena, &formula, &(Error){0}))
    return used->takes_all = true;
  return use_form(used, formula.outcome, error) && use_form(used, formula.terms, error);
}

static bool find_used(const SiteJob *job, const Wire__ClientRequest *request, Used *used,
                      Error *error) {
  const QueryOptions *query = &job->asked.query;
  const FitOptions *fit = &job->asked.fit;
  const DataOptions *data = &job->merged.train.data;
  if (query->name != NULL) {
    used->takes_all = query->columns.count == 0 && query_is_tabulated(query->name);
    return use_all(used, query->columns, error) && use(used, query->time, error) &&
           use(used, query->event, error) && use(used, query->entry, error) &&
           use_all(used, query->group_by, error);
  }
  if (request->has_design)
    return use_formula(used, fit->formula, error) && use_formula(used, fit->against, error) &&
           use(used, fit->weights, error);
  /* A task may name columns of its own. */
  used->takes_all = data->features.count == 0 || request->has_own_code;
  return use_all(used, data->labels, error) && use_all(used, data->features, error) &&
         use_all(used, data->categorical, error) && use_all(used, data->numeric, error);
}

static bool attach_columns(const SiteJob *job, const Wire__ClientRequest *request, Names offered,
                           json_object *object, Error *error) {
  Used used = {.offered = offered};
  bool ok = find_used(job, request, &used, error);
  for (size_t i = 0; ok && used.takes_all && i < offered.count; i++)
    ok = names_hold(job->merged.train.data.drop, offered.items[i]) ||
         use(&used, offered.items[i], error);
  Names filters = job->asked.train.data.where;
  for (size_t i = 0; ok && i < filters.count; i++)
    ok = use(&used, settings_filter_column(filters.items[i], offered), error);
  ok = ok && json_attach_texts(object, "columns", used.names.items, used.names.count, error) &&
       json_attach_flag(object, "takes_new_columns", used.takes_all, error);
  memory_free((void *)used.names.items);
  arena_destroy(&used.arena);
  return ok;
}

/* ---- What leaves ---- */

static void add_sums(Text *text, const SiteJob *job, const Wire__ClientRequest *request) {
  if (request->only_describes)
    text_add(text, "The names, kinds, levels, means and spreads of its columns.");
  else if (request->only_scores)
    text_add(text, "Sums of the model's errors, and counts of its predictions.");
  else if (job->asked.query.name != NULL)
    text_add(text, "The counts and sums behind that answer, with the name of each value or group "
                   "that is counted.");
  else if (request->has_design)
    text_add(text, "The levels of its columns, and in each step of the fit, sums over the rows for "
                   "each coefficient and each pair of them.");
  else
    text_add(text, "The levels, means and spreads of its columns, and in each round an update of "
                   "the model, which is a sum over the rows, with the loss.");
}

static void add_protections(Text *text, const Policy *policy, const SiteJob *job,
                            const Wire__ClientRequest *request) {
  const PrivacyOptions *privacy = &job->asked.train.privacy;
  if (request->has_own_code)
    text_add(text, " The caller's code decides what those sums hold, and could make them show "
                   "single rows.");
  else if (privacy_is_asked(privacy) && privacy->unit == UNIT_EXAMPLE && privacy->has_epsilon)
    text_add(text, " The caller asks for noise on each row, with an epsilon of %g.",
             privacy->epsilon);
  else if (privacy_is_asked(privacy) && privacy->unit == UNIT_EXAMPLE)
    text_add(text, " The caller asks for noise on each row, with a multiplier of %g.",
             privacy->noise_multiplier);
  else if (policy->min_rows > 0)
    text_add(text, " The site's rule of at least %zu rows applies.", policy->min_rows);
  /* Only the site's own demand binds the caller. */
  text_add(text, policy_demands_masks(policy)
                     ? " The sums are masked, so only their total over the sites is seen."
                 : privacy->secure_aggregation
                     ? " The caller asks for masked sums, but this site does not demand them."
                     : " The caller sees this site's own sums.");
}

bool job_words_attach(const Policy *policy, const SiteJob *job, const Wire__ClientRequest *request,
                      Names offered, json_object *object, Error *error) {
  const DataOptions *data = &job->asked.train.data;
  Text text = {0};
  add_purpose(&text, job, request);
  if (!json_attach_built(object, "asks", &text, error) ||
      !attach_columns(job, request, offered, object, error))
    return false;
  if (data->where.count == 0) text_add(&text, "all rows");
  add_names(&text, "those where ", data->where, " and ");
  add_names(&text, ", with values changed by ", data->maps, " and ");
  if (!json_attach_built(object, "rows", &text, error)) return false;
  add_sums(&text, job, request);
  add_protections(&text, policy, job, request);
  return json_attach_built(object, "leaves", &text, error);
}
