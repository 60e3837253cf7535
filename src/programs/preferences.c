#include "programs/preferences.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"

static void read_algorithm(Compilation *compilation, const Term *model, Label *name) {
  if (!term_has_field(model, "defaults")) return;
  const Term *defaults = term_field(compilation->workspace, model, "defaults"),
             *algorithm = term_has_field(defaults, "algorithm") && defaults->count == 1
                              ? term_field(compilation->workspace, defaults, "algorithm")
                              : NULL;
  if (algorithm != NULL && algorithm->kind == TERM_TEXT) {
    snprintf(name->text, sizeof name->text, "%s", algorithm->text);
    return;
  }
  builder_fail(&compilation->builder, "contract",
               "a model's `defaults` must hold only the name of an `algorithm`");
  builder_hint(&compilation->builder, "compare it with `hansa show " DEFAULT_MODEL "`");
}

/* The others have no text to say anything in, and are slow to load. */
static bool is_text(const Parts *parts, PartId id) {
  return attached_module(parts->attachments, parts->names[id]) == NULL &&
         !file_has_suffix(parts->names[id], ".onnx");
}

bool preferences_find_model_facts(Types *types, const Parts *parts, PartId id, ModelFacts *facts,
                                  Error *error) {
  *facts = (ModelFacts){0};
  if (!is_text(parts, id)) return true;
  Compilation compilation;
  const Term *module = parts_open(&compilation, types, parts, NULL, 0, error)
                           ? part_load(&compilation, parts, id)
                           : NULL;
  *facts = (ModelFacts){part_says(&compilation, module, "trains_itself"),
                        part_says(&compilation, module, "reads_cells")};
  compilation_close(&compilation);
  return error->status == HANSA_OK;
}

bool preferences_find_algorithm(Types *types, const Parts *parts, Label *name, Error *error) {
  *name = (Label){0};
  if (!is_text(parts, PART_MODEL)) return true;
  Compilation compilation;
  if (parts_open(&compilation, types, parts, NULL, 0, error))
    read_algorithm(&compilation, part_load(&compilation, parts, PART_MODEL), name);
  compilation_close(&compilation);
  return error->status == HANSA_OK;
}

bool preferences_describe_lasting(Types *types, const Parts *parts, Text *text, Error *error) {
  if (!is_text(parts, PART_ALGORITHM)) return true;
  Compilation compilation;
  const Term *module = parts_open(&compilation, types, parts, NULL, 0, error)
                           ? part_load(&compilation, parts, PART_ALGORITHM)
                           : NULL;
  const Term *all = module != NULL && term_has_field(module, "lasting")
                        ? term_field(compilation.workspace, module, "lasting")
                        : NULL;
  for (size_t i = 0; all != NULL && all->kind == TERM_STRUCT && i < all->count; i++) {
    const char *name = all->names != NULL && all->names[i] != NULL ? all->names[i] : "";
    text_add(text, "%s%s=", i > 0 ? ", " : "", name);
    if (all->items[i]->kind == TERM_TEXT) /* in full */
      text_add(text, "\"%s\"", all->items[i]->text);
    else
      term_print(all->items[i], text);
  }
  compilation_close(&compilation);
  return error->status == HANSA_OK;
}

bool preferences_find_steps(Types *types, const Parts *parts, const Task *task, bool *sets_steps,
                            Error *error) {
  size_t count = 0, most = task != NULL ? task->default_count : 0;
  Override *defaults = memory_allocate(most + 1, sizeof *defaults, error);
  if (defaults == NULL) return false;
  /* A task's clip only guards against steps that are too long, and asks for none. */
  for (size_t i = 0; i < most; i++)
    if (strcmp(task->defaults[i].name, "client_clip") != 0) defaults[count++] = task->defaults[i];
  Compilation compilation = {0};
  *sets_steps =
      count + parts->settings.count > 0 &&
      compilation_open(&compilation, types, defaults, count, parts->settings, true, error) &&
      module_from_library(compilation.workspace, DEFAULT_OPTIMIZER) != NULL &&
      module_from_library(compilation.workspace, "secure_sum") != NULL &&
      workspace_uses_overrides(compilation.workspace);
  compilation_close(&compilation);
  memory_free(defaults);
  return error->status == HANSA_OK;
}
