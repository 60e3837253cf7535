#include "jobs/site.h"

#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "base/file.h"
#include "compiler/audit.h"
#include "ir/computation.h"
#include "ir/walk.h"
#include "jobs/outline.h"
#include "jobs/resolve.h"
#include "jobs/site_memory.h"
#include "service/methods.h"

void site_log(Job *job, const char *format, ...) {
  char line[8192];
  struct tm now;
  size_t used = strftime(line, sizeof line, "%FT%TZ ", gmtime_r(&(time_t){time(NULL)}, &now));
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line + used, sizeof line - used, format, arguments);
  va_end(arguments);
  /* A caller's text must not drive the terminal, or pass for a line of the log. */
  for (char *at = line; *at != '\0'; at++)
    if ((unsigned char)*at < ' ' && !(at[0] == '\n' && at[1] == ' ')) *at = ' ';
  job_emit(job, &(HansaEvent){.kind = HANSA_EVENT_NOTE, .text = line});
}

static void conceal(Host *host, Error *error) {
  Job *job = ((Site *)host)->job;
  Code code = error_code(error);
  site_log(job, "%s: %s%s%s", code == CODE_DENIED ? "refused" : "failed", error->message,
           error->hint[0] != '\0' ? "\n  hint: " : "", error->hint);
  if (code == CODE_DENIED || code == CODE_UNIMPLEMENTED) return;
  bool is_harmless = error->status == HANSA_USAGE_ERROR ||
                     (error->name != NULL && strcmp(error->name, COLUMN_ERROR) == 0);
  if (!is_harmless)
    error_set(error, HANSA_RUN_ERROR,
              "it failed on the site's data, and the cause could show a row");
  error_set_hint(error, "the site's log has more");
}

/* ---- Programs ---- */

static bool is_external(const Node *node) { return node->kind == NODE_EXTERNAL; }

/* What stays at the clients never leaves a site, so it is not listed. */
static bool audit(Site *site, const Node *lambda, const Digest *digest, Builder *builder) {
  Audit audit = {0};
  if (!audit_create(builder, lambda, &audit))
    return site_log(site->job, "program %s", digest->text), false;
  size_t kept = 0;
  const Flow *individual = NULL;
  for (size_t i = 0; i < audit.count; i++) {
    if (audit.flows[i].kind == FLOW_RETURNED) continue;
    if (audit.flows[i].kind == FLOW_KEYS || flow_is_individual(&audit.flows[i]))
      individual = &audit.flows[kept];
    audit.flows[kept++] = audit.flows[i];
  }
  audit.count = kept;
  Text text = {0};
  audit_print(&audit, &text);
  text_add(&text, "  However a sum is marked here, it leaves masked under --secure-aggregation.\n");
  site_log(site->job, "program %s\n  %s", digest->text, text.items != NULL ? text.items : "");
  memory_free(text.items);
  return individual == NULL ||
         fail_code(builder->error, CODE_DENIED,
                   "a site never gives out a value at the clients, as %s would",
                   individual->through);
}

static bool is_allowed(const Options *options, const Digest *digest) {
  Names allowed = option_list(options, OPTION_ALLOW);
  for (size_t i = 0; i < allowed.count; i++)
    if (strcasecmp(allowed.items[i], digest->text) == 0) return true;
  return allowed.count == 0;
}

static bool inspect(Host *host, Value *computation, const Digest *digest, Error *error) {
  Site *site = (Site *)host;
  const Node *node = computation_node(computation);
  Arena arena = {0};
  bool ok = host->name == NULL ||
            audit(site, node, digest,
                  &(Builder){.arena = &arena, .types = site->job->types, .error = error});
  arena_destroy(&arena);
  if (host->name != NULL && node_search(node, is_external) != NULL)
    ok = fail_code(error, CODE_DENIED,
                   "a site runs no external function, and resolves no external data");
  if (ok && !is_allowed(site->job->options, digest)) {
    error_set_code(error, CODE_DENIED, "the program %s has not been approved", digest->text);
    ok = fail_hint(error,
                   "its owner can approve it with --allow; `hansa train --dry-run` lists a run's");
  }
  if (!ok) site_log(site->job, "refused: %s", error->message);
  return ok;
}

static bool admit(Host *host, Value *computation, Error *error) {
  if (site_budget_charge(&((Site *)host)->budget, computation, error)) return true;
  conceal(host, error);
  return false;
}

/* ---- Data ---- */

static Value *resolve(Host *host, const Wire__Recipe *recipe, const Type *type, Error *error) {
  Site *site = (Site *)host;
  Value *clients = NULL;
  /* The privacy check follows only what is in a sequence of batches. */
  if (host->has_budget && recipe->kind != WIRE__RECIPE__KIND__ROUND)
    error_set_code(error, CODE_DENIED,
                   "this site has a budget, so it takes part only in private training");
  else
    clients = resolve_recipe(&site->holdings, site->memory_folder, recipe, type, error);
  if (clients == NULL && host->conceal != NULL) conceal(host, error);
  return clients;
}

static char *outline(Host *host, const Wire__Recipe *recipe, Error *error) {
  Holding *holding = holdings_get(&((Site *)host)->holdings, recipe, true, error);
  char *text =
      holding != NULL
          ? outline_write(holding->dataset,
                          option_is(&holding->options, OPTION_TASK, "classification"), error)
          : NULL;
  holding_release(holding);
  if (text == NULL) conceal(host, error);
  return text;
}

static bool keep(Host *host, const Wire__Keep *request, Value *memory, const Type *type,
                 Error *error) {
  bool ok = (memory == NULL ||
             (type_is_at(type, &placement_clients) && type_is_tensors(type->member, DTYPES_ALL)) ||
             fail_code(error, CODE_DENIED, "a site remembers only tensors at the clients")) &&
            site_memory_keep(((Site *)host)->memory_folder, request, memory, type, error);
  if (!ok) conceal(host, error);
  return ok;
}

/* ---- Starting ---- */

static const char *find_name(Site *site, Error *error) {
  const Options *options = site->job->options;
  const char *name = option_text(options, OPTION_SITE_NAME);
  size_t length = 0;
  if (name == NULL && options->values[OPTION_SITE_DATA].count > 1)
    return error_set(error, HANSA_USAGE_ERROR, "a site with several files needs a --name"), NULL;
  if (name == NULL) {
    const char *stem = file_stem(option_text(options, OPTION_SITE_DATA), &length);
    name = arena_copy_text(&site->arena, stem, length, error);
  }
  return name != NULL && site_name_check(name, error) ? name : NULL;
}

/* It does not depend on where the site is started, or a budget could be lost by accident. */
static const char *find_state(Site *site, Error *error) {
  const char *given = option_text(site->job->options, OPTION_SITE_STATE),
             *base = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
  if (given != NULL) return given;
  bool has_base = base != NULL && base[0] == '/';
  if (!has_base && (home == NULL || home[0] == '\0'))
    return error_set(error, HANSA_USAGE_ERROR,
                     "there is no home folder, so the site needs --state DIR"),
           NULL;
  Text path = {0};
  text_add(&path, "%s%s/hansa/", has_base ? base : home, has_base ? "" : "/.local/state");
  for (const char *at = site->host.name; *at != '\0'; at++)
    text_add(&path,
             *at == '/' || *at == '%' || (*at == '.' && at == site->host.name) ? "%%%02X" : "%c",
             *at);
  return arena_take(&site->arena, text_finish(&path, error), error);
}

static bool check_options(const Options *options, Error *error) {
  for (OptionId id = 0; id < OPTION_COUNT; id++)
    if (option_in(id, GROUP_SITE | GROUP_DATA | GROUP_EXAMPLES) &&
        !options_check_needs(options, id, OPTION_SITE_DATA, error))
      return false;
  Names allowed = option_list(options, OPTION_ALLOW);
  for (size_t i = 0; i < allowed.count; i++)
    if (strspn(allowed.items[i], "0123456789abcdefABCDEF") != sizeof(Digest) - 1 ||
        allowed.items[i][sizeof(Digest) - 1] != '\0')
      return fail(error, HANSA_USAGE_ERROR,
                  "--allow takes one digest of 64 hexadecimal digits, not '%s'", allowed.items[i]);
  static const OptionId splits[] = {OPTION_TEST, OPTION_TEST_FRACTION, OPTION_TEST_EVERY};
  for (size_t i = 0; i < COUNT_OF(splits); i++)
    if (!options_check_apart(options, OPTION_MAX_EPSILON, splits[i], error)) return false;
  return options_check_apart(options, OPTION_SITE_DATA, OPTION_PARTITION, error) &&
         options_check_apart(options, OPTION_SITE_DATA, OPTION_TEXT, error) &&
         options_check_needs(options, OPTION_MAX_EPSILON, OPTION_SCHEMA, error) &&
         options_check_needs(options, OPTION_DELTA, OPTION_MAX_EPSILON, error);
}

static bool set_demands(Site *site, Roster *roster, Error *error) {
  const Options *options = site->job->options;
  Host *host = &site->host;
  host->has_budget = option_given(options, OPTION_MAX_EPSILON);
  host->requires_masking =
      option_flag(options, OPTION_REQUIRE_MASKING) || option_given(options, OPTION_LEAST_PEERS);
  if (roster == NULL) roster = &site->own_roster;
  roster->least = option_integer(options, OPTION_LEAST_PEERS);
  host->roster = roster;
  if (host->requires_masking && roster->count == 0)
    job_say(site->job, HANSA_EVENT_WARNING,
            "without --tls no peer is pinned, so a coordinator could pose as the others in a "
            "secure sum");
  size_t needed = roster->least > 2 ? roster->least : 2;
  if (!host->requires_masking || roster->count == 0 || roster->count >= needed) return true;
  error_set(error, HANSA_DATA_ERROR,
            "a secure sum here needs %zu sites, and with this one %zu are pinned", needed,
            roster->count);
  return fail_hint(error, "add its peers with `hansa certs pin --site`");
}

/* Reading the data now shows its owner any fault, before a coordinator meets it. */
static bool try_data(Site *site, Error *error) {
  Wire__Recipe recipe = WIRE__RECIPE__INIT;
  recipe.version = RECIPE_VERSION;
  Holding *holding = holdings_get(&site->holdings, &recipe, true, error);
  if (holding == NULL) return error->name = NULL, false;
  job_say(site->job, HANSA_EVENT_NOTE, "The site '%s' has %zu rows.", site->host.name,
          holding->dataset->row_count);
  holding_release(holding);
  return true;
}

bool site_start(Site *site, Job *job, Roster *roster, Error *error) {
  const Options *options = job->options;
  *site = (Site){.host.inspect = inspect, .job = job};
  if (!check_options(options, error)) return false;
  if (!option_given(options, OPTION_SITE_DATA)) return true;
  site->host =
      (Host){find_name(site, error), .inspect = inspect, .admit = admit,    .resolve = resolve,
             .outline = outline,     .keep = keep,       .conceal = conceal};
  const char *state = site->host.name != NULL ? find_state(site, error) : NULL;
  if (state == NULL ||
      (site->memory_folder =
           arena_take(&site->arena, file_join(state, "memory-1", error), error)) == NULL ||
      !set_demands(site, roster, error))
    return false;
  site->holdings =
      (Holdings){job, site->host.name, site->host.has_budget || option_given(options, OPTION_ALLOW),
                 .lock = PTHREAD_MUTEX_INITIALIZER};
  site->budget = (SiteBudget){job, state, .lock = PTHREAD_MUTEX_INITIALIZER};
  return try_data(site, error) && site_budget_start(&site->budget, error);
}

void site_start_rank(Site *site, Job *job) {
  *site = (Site){
      .host.resolve = resolve, .job = job, .holdings = {job, .lock = PTHREAD_MUTEX_INITIALIZER}};
}

void site_destroy(Site *site) {
  holdings_destroy(&site->holdings);
  site_budget_destroy(&site->budget);
  arena_destroy(&site->arena);
}
