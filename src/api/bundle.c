#include "api/api.h"
#include "compiler/forms.h"
#include "formats/bundle_folder.h"
#include "runtime/subrounds.h"

struct HansaBundle {
  Types *types;
  Unit *unit;
  Bundle bundle;
  Value *parts[MAX_PARTS];
};

void hansa_bundle_destroy(HansaBundle *bundle) {
  if (bundle == NULL) return;
  for (size_t i = 0; i < MAX_PARTS; i++) value_release(bundle->parts[i]);
  unit_release(bundle->unit);
  memory_free(bundle);
}

/* Sets up a builder on a new bundle's unit. */
static HansaBundle *begin(bool ok, HansaRuntime *runtime, Builder *builder, Error *error) {
  HansaBundle *bundle = ok ? memory_allocate(1, sizeof *bundle, error) : NULL;
  if (bundle == NULL || (bundle->unit = unit_create(error)) == NULL) {
    memory_free(bundle);
    return NULL;
  }
  bundle->types = runtime->types;
  *builder = (Builder){.arena = &bundle->unit->arena, .types = runtime->types, .error = error};
  return bundle;
}

static HansaStatus finish(HansaBundle *bundle, HansaBundle **out, Error *cause, HansaError *error) {
  for (size_t i = 0; bundle != NULL && cause->status == HANSA_OK && i < MAX_PARTS; i++)
    bundle->parts[i] = computation_create(bundle->unit, bundle->bundle.parts[i], cause);
  if (cause->status == HANSA_OK) return result_export(bundle, (void *)out, cause, error);
  hansa_bundle_destroy(bundle);
  return result_export(NULL, (void *)out, cause, error);
}

static const Node *borrow(Builder *builder, HansaValue *computation) {
  return !builder_failed(builder) && check_is_computation(computation, builder->error)
             ? computation_borrow(builder, inner_value(computation))
             : NULL;
}

HansaStatus hansa_bundle_create(HansaRuntime *runtime, const char *kind, const char *const *names,
                                HansaValue *const *parts, size_t count, HansaBundle **out,
                                HansaError *error) {
  Error cause = {0};
  Builder builder;
  HansaBundle *made =
      begin(given(runtime && kind && names && parts && out, &cause), runtime, &builder, &cause);
  if (made != NULL) {
    made->bundle.kind = bundle_find_kind(&builder, bundle_kinds, kind);
    for (size_t i = 0; i < count; i++)
      bundle_set(&builder, &made->bundle, names[i] != NULL ? names[i] : "",
                 borrow(&builder, parts[i]));
    bundle_check(&builder, &made->bundle);
  }
  return finish(made, out, &cause, error);
}

HansaStatus hansa_bundle_split(HansaRuntime *runtime, const char *kind, HansaValue *computation,
                               HansaValue *initialize, HansaBundle **out, HansaError *error) {
  Error cause = {0};
  Builder builder;
  HansaBundle *made = begin(given(runtime && kind && out, &cause), runtime, &builder, &cause);
  if (made != NULL)
    form_split(&builder, bundle_find_kind(&builder, bundle_kinds, kind),
               borrow(&builder, computation),
               initialize != NULL ? borrow(&builder, initialize) : NULL, &made->bundle);
  return finish(made, out, &cause, error);
}

HansaStatus hansa_bundle_load(HansaRuntime *runtime, const char *folder, HansaBundle **out,
                              HansaError *error) {
  Error cause = {0};
  Builder builder;
  HansaBundle *made = begin(given(runtime && folder && out, &cause), runtime, &builder, &cause);
  if (made != NULL) bundle_load(&builder, folder, &made->bundle);
  return finish(made, out, &cause, error);
}

HansaStatus hansa_bundle_join(const HansaBundle *form, HansaValue **out, HansaError *error) {
  Error cause = {0};
  Unit *unit = given(form && out, &cause) ? unit_create(&cause) : NULL;
  Value *computation = NULL;
  if (unit != NULL) {
    Builder builder = {.arena = &unit->arena, .types = form->types, .error = &cause};
    computation_borrow(&builder, form->parts[0]);
    computation = computation_create(unit, form_join(&builder, &form->bundle), &cause);
  }
  unit_release(unit);
  return result_export(computation, (void *)out, &cause, error);
}

HansaStatus hansa_bundle_save(const HansaBundle *bundle, const char *folder, HansaError *error) {
  Error cause = {0};
  return status_export(given(bundle && folder, &cause) &&
                           bundle_save(bundle->types, &bundle->bundle, folder, &cause),
                       &cause, error);
}

const char *hansa_bundle_kind(const HansaBundle *bundle) { return bundle->bundle.kind->name; }

const char *hansa_bundle_name(const HansaBundle *bundle, size_t index) {
  for (size_t i = 0; i < MAX_PARTS; i++)
    if (bundle->parts[i] != NULL && index-- == 0) return bundle->bundle.kind->parts[i];
  return NULL;
}

HansaValue *hansa_bundle_part(const HansaBundle *bundle, const char *name) {
  size_t index = bundle_find_part(bundle->bundle.kind, name);
  return index < MAX_PARTS ? outer_value(bundle->parts[index]) : NULL;
}

HansaStatus hansa_bundle_run_subrounds(const HansaBundle *form, HansaContext *const *contexts,
                                       size_t context_count, size_t subround_count,
                                       HansaValue *argument, HansaValue **out, HansaError *error) {
  Error cause = {0};
  bool ok = given(form && contexts && context_count > 0 && out, &cause) &&
            (form->bundle.kind == &mergeable_form ||
             fail(&cause, HANSA_USAGE_ERROR, "subrounds need a mergeable form")) &&
            (subround_count <= MAX_SUBROUNDS ||
             fail(&cause, HANSA_LIMIT_ERROR, "there are at most %d subrounds", MAX_SUBROUNDS));
  Context *pool = ok ? memory_allocate(context_count, sizeof *pool, &cause) : NULL;
  for (size_t i = 0; pool != NULL && ok && i < context_count; i++)
    if ((ok = given(contexts[i], &cause))) pool[i] = contexts[i]->context;
  Value *result = NULL;
  if (pool != NULL && ok) {
    Activity outer = context_enter(contexts[0]);
    Subrounds subrounds = {form->parts[UP_TO_MERGE],
                           form->parts[MERGEABLE_MERGE],
                           form->parts[AFTER_MERGE],
                           pool,
                           context_count,
                           subround_count};
    result = value_export(subrounds_run(&subrounds, inner_value(argument), &cause),
                          computation_type(subrounds.after_merge)->result, &cause);
    *activity() = outer;
  }
  memory_free(pool);
  return result_export(result, (void *)out, &cause, error);
}
