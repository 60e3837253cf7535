#include "jobs/engine_choice.h"

#include <stdio.h>
#include <string.h>

#include "hansa_engine.h"
#include "kernels/dispatch.h"

/* The option that the native engine could not honour, or NULL. */
static const char *option_for_torch(const ExecutionOptions *options) {
  if (options->device != NULL && strcmp(options->device, "cpu") != 0) return "--device";
  if (options->engine == ENGINE_TORCH) return "--engine torch";
  bool is_here = options->workers.count == 0 && options->hub == NULL;
  bool can_round = kernels_have_bfloat16() && is_here && options->executor == STACK_COMPILED;
  return options->precision != PRECISION_FLOAT32 && !can_round ? "--precision bfloat16" : NULL;
}

static bool check_possible(const Job *job, const ExecutionOptions *options, const char *reason,
                           Error *error) {
  if (options->engine == ENGINE_NATIVE) {
    error_set(error, HANSA_USAGE_ERROR,
              "the native engine runs on the CPU, and in bfloat16 only if that has AVX-512's "
              "products for it");
    return fail_hint(error, "leave out --engine, or %s", reason);
  }
  if (options->workers.count > 0 || options->hub != NULL) {
    error_set(error, HANSA_USAGE_ERROR, "%s is for clients that run in this process", reason);
    return fail_hint(error, "leave it out; each site or worker gives its own to `hansa serve`");
  }
  if (options->executor != STACK_COMPILED) {
    error_set(error, HANSA_USAGE_ERROR, "%s needs the PyTorch engine", reason);
    return fail_hint(error, "leave out --executor, which chooses within the native one");
  }
  if (job->lent_engine != NULL) return true;
  error_set(error, HANSA_SYSTEM_ERROR,
            "%s needs the PyTorch engine, which is in Hansa's Python package", reason);
  return fail_hint(error, "use `python -m hansa`, from a Python that has Hansa and PyTorch; "
                          "docs/install.md has the steps");
}

bool engine_choose(Engine *engine, const Job *job, const ExecutionOptions *options,
                   const char **device, Error *error) {
  const HansaEngine *lent = job->lent_engine;
  const char *reason = option_for_torch(options);
  /* The other executors are for debugging, and call a module from the native engine. */
  if (reason == NULL && options->executor == STACK_COMPILED && lent != NULL &&
      lent->is_needed(lent->state))
    reason = "this module";
  if (reason == NULL && options->precision == PRECISION_BFLOAT16) engine_round_products(engine);
  if (reason == NULL || *device != NULL) return true;
  HansaError message = {{0}};
  if (!check_possible(job, options, reason, error) ||
      !status_import(lent->open(lent->state, options->device,
                                options->precision == PRECISION_BFLOAT16, options->threads, device,
                                &message),
                     &message, error))
    return false;
  engine_offload(engine, lent);
  return true;
}

static const char *engine_name(const char *device) { return device != NULL ? "torch" : "native"; }

Label engine_label(const ExecutionOptions *options, const char *device) {
  Label label;
  snprintf(label.text, sizeof label.text, "the %s engine on %s%s", engine_name(device),
           device != NULL ? device : "cpu",
           options->precision == PRECISION_BFLOAT16 ? " in bfloat16" : "");
  return label;
}

bool engine_record(const ExecutionOptions *options, const char *device, json_object *record,
                   Error *error) {
  json_object *engine = json_attach(record, "engine", json_object_new_object(), error);
  return json_attach_text(engine, "name", engine_name(device), error) &&
         json_attach_text(engine, "device", device != NULL ? device : "cpu", error) &&
         json_attach_text(engine, "precision",
                          options->precision == PRECISION_BFLOAT16 ? "bfloat16" : "float32", error);
}
