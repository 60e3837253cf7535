#include "jobs/job.h"

#include "api/api.h"
#include "base/process.h"
#include "commands/command.h"
#include "hansa_engine.h"
#include "kernels/dispatch.h"

struct HansaJob {
  const Command *command;
  Flags flags;
  Attachments attachments;
  HansaRuntime *runtime; /* that of the attached modules and resolver, or NULL */
  locale_t locale;       /* "C": numbers are read and written the same way everywhere */
  atomic_bool interrupted;
  bool omits_json;
  HansaSupervisor *supervisor; /* or NULL */
  void *supervisor_state;
  const HansaEngine *engine; /* or NULL */
  Resolution resolution;
};

const HansaCommand *hansa_command_at(size_t index) {
  const Command *command = command_at(index);
  return command != NULL ? &command->about : NULL;
}

const HansaOption *hansa_command_option(const char *command, size_t index) {
  Error ignored;
  const Command *found = command != NULL ? command_find(command, &ignored) : NULL;
  const Option *option = found != NULL ? option_at(found->request, index) : NULL;
  return option != NULL ? &option->info : NULL;
}

static bool create(const char *name, HansaJob **out, Error *error) {
  if (name == NULL || out == NULL)
    return fail(error, HANSA_USAGE_ERROR, "hansa_job_create needs a command and `out`, not NULL");
  const Command *command = command_find(name, error);
  HansaJob *job = command != NULL ? memory_allocate(1, sizeof *job, error) : NULL;
  if (job == NULL) return false;
  *job = (HansaJob){
      command, {.request = command->request}, .locale = newlocale(LC_ALL_MASK, "C", NULL)};
  if (job->locale == NULL) {
    memory_free(job);
    return fail(error, HANSA_NO_MEMORY, "out of memory while making a locale");
  }
  *out = job;
  return true;
}

HansaStatus hansa_job_create(const char *command, HansaJob **out, HansaError *error) {
  Error cause = {0};
  if (out != NULL) *out = NULL;
  return status_export(create(command, out, &cause), &cause, error);
}

void hansa_job_destroy(HansaJob *job) {
  if (job == NULL) return;
  flags_destroy(&job->flags);
  attachments_destroy(&job->attachments);
  freelocale(job->locale);
  memory_free(job);
}

static bool set(HansaJob *job, const char *option, const char *value, Error *error) {
  if (job == NULL || option == NULL || value == NULL)
    return fail(error, HANSA_USAGE_ERROR, "hansa_job_set needs a job, an option and a value");
  locale_t callers = uselocale(job->locale);
  bool ok = flags_set(&job->flags, option, value, error);
  uselocale(callers);
  return ok;
}

HansaStatus hansa_job_set(HansaJob *job, const char *option, const char *value, HansaError *error) {
  Error cause = {0};
  return status_export(set(job, option, value, &cause), &cause, error);
}

HansaStatus hansa_job_attach(HansaJob *job, const char *name, HansaValue *tensor,
                             HansaError *error) {
  Error cause = {0};
  bool ok =
      given(job && name && tensor, &cause) &&
      (hansa_value_kind(tensor) == HANSA_TENSOR ||
       fail(&cause, HANSA_USAGE_ERROR, "'%s' must be a tensor", name)) &&
      attachments_put(&job->attachments, name, (Attachment){.tensor = inner_value(tensor)}, &cause);
  return status_export(ok, &cause, error);
}

static bool check_runtime(const HansaJob *job, const HansaRuntime *runtime, Error *error) {
  return job->runtime == NULL || job->runtime == runtime ||
         fail(error, HANSA_USAGE_ERROR, "a job's modules must share one runtime");
}

HansaStatus hansa_job_attach_resolver(HansaJob *job, HansaRuntime *runtime, HansaResolver *resolve,
                                      void *state, HansaError *error) {
  Error cause = {0};
  bool ok = given(job && runtime && resolve, &cause) && check_runtime(job, runtime, &cause);
  if (ok) job->runtime = runtime, job->resolution = (Resolution){resolve, state};
  return status_export(ok, &cause, error);
}

HansaStatus hansa_job_attach_module(HansaJob *job, HansaRuntime *runtime, const char *name,
                                    HansaEmitter *emit, void *state, HansaError *error) {
  Error cause = {0};
  bool ok =
      given(job && runtime && name && emit, &cause) && check_runtime(job, runtime, &cause) &&
      attachments_put(&job->attachments, name, (Attachment){.emit = emit, .state = state}, &cause);
  if (ok) job->runtime = runtime;
  return status_export(ok, &cause, error);
}

void hansa_job_supervise(HansaJob *job, HansaSupervisor *supervisor, void *state) {
  if (job == NULL) return;
  job->supervisor = supervisor;
  job->supervisor_state = state;
}

void hansa_job_lend_engine(HansaJob *job, const HansaEngine *engine) { job->engine = engine; }

void hansa_job_omit_json(HansaJob *job) {
  if (job != NULL) job->omits_json = true;
}

static bool run(HansaJob *handle, HansaListener *listener, void *context, Error *error) {
  if (handle == NULL) return fail(error, HANSA_USAGE_ERROR, "hansa_job_run needs a job, not NULL");
  process_fill_standard_streams();
  Job job = {.attachments = &handle->attachments,
             .interrupted = &handle->interrupted,
             .listener = listener,
             .context = context,
             .omits_json = handle->omits_json,
             .supervisor = handle->supervisor,
             .supervisor_state = handle->supervisor_state,
             .lent_engine = handle->engine,
             .speaking = PTHREAD_MUTEX_INITIALIZER};
  if (handle->resolution.resolve != NULL)
    job.resolver = (Resolver){resolution_resolve, .state = &handle->resolution};
  job.listener_locale = uselocale(handle->locale);
  job.types = handle->runtime != NULL ? handle->runtime->types : types_create(error);
  bool ok = job.types != NULL && kernels_start(error) &&
            command_run(handle->command, &job, &handle->flags, error);
  if (handle->runtime == NULL) types_destroy(job.types);
  handle->interrupted = false;
  uselocale(job.listener_locale);
  if (!ok && error->status == HANSA_USAGE_ERROR && error->hint[0] == '\0')
    error_set_hint(error, "for example: %s", handle->command->about.example);
  return ok;
}

HansaStatus hansa_job_run(HansaJob *job, HansaListener *listener, void *context,
                          HansaError *error) {
  Error cause = {0};
  return status_export(run(job, listener, context, &cause), &cause, error);
}

void hansa_job_interrupt(HansaJob *job) {
  if (job != NULL) job->interrupted = true;
}
