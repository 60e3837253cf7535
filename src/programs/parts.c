#include "programs/parts.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "programs/catalog.h"

typedef struct {
  const char *field, *kind, *sample;
  const char *members[2]; /* what its module must have */
} PartKind;

static const PartKind kinds[PART_COUNT] = {
    [PART_ALGORITHM] = {"algorithm", "algorithm", DEFAULT_ALGORITHM, {"init", "round"}},
    [PART_TASK] = {"task", "task", "classification", {"inputs", "create"}},
    [PART_MODEL] = {"model", "model", DEFAULT_MODEL, {"create"}},
    [PART_CLIENT_OPTIMIZER] = {"client_optimizer", "optimizer", DEFAULT_OPTIMIZER, {"client"}},
    [PART_SERVER_OPTIMIZER] = {"server_optimizer", "optimizer", DEFAULT_OPTIMIZER, {"server"}},
    [PART_AGGREGATOR] = {"aggregator", "aggregator", DEFAULT_AGGREGATOR, {0}},
};

static const char *const setting_flag_names[SETTING_FLAG_COUNT] = {"client-lr", "client-momentum",
                                                                   "client-clip", "server-lr"};

/* Whether the first `length` characters name that flag's setting, with hyphens or underscores. */
static bool names_setting(const char *typed, size_t length, SettingFlag id) {
  const char *flag = setting_flag_names[id];
  if (strlen(flag) != length) return false;
  for (size_t i = 0; i < length; i++)
    if (typed[i] != flag[i] && (typed[i] != '_' || flag[i] != '-')) return false;
  return true;
}

bool setting_has_flag(const char *name) {
  for (SettingFlag id = 0; id < SETTING_FLAG_COUNT; id++)
    if (names_setting(name, strlen(name), id)) return true;
  return false;
}

/* NAME[:SIZES] or FILE.hansa[:SIZES] */
typedef struct {
  const char *name, *sizes;
  bool is_file;
} Choice;

static const char *sizes_in(const char *text) {
  const char *colon = strrchr(text, ':');
  return colon != NULL && strpbrk(colon, "./") == NULL ? colon + 1 : NULL;
}

static bool read_choice(const char *text, Arena *arena, Choice *choice, Error *error) {
  const char *sizes = sizes_in(text);
  const char *name = arena_copy_text(
      arena, text, sizes != NULL ? (size_t)(sizes - 1 - text) : strlen(text), error);
  if (name == NULL) return false;
  *choice = (Choice){name, sizes, part_names_file(name)};
  return true;
}

/* Cuts the first of the part's choices off. Only aggregators come several at a time. */
static const char *next_choice(PartId id, const char **rest, Arena *arena, Error *error) {
  const char *text = *rest + strspn(*rest, " ");
  size_t length = strcspn(text, id == PART_AGGREGATOR ? "," : "");
  *rest = text[length] != '\0' ? text + length + 1 : NULL;
  return arena_copy_text(arena, text, length, error);
}

static bool check_part(const Parts *parts, PartId id, const char *text, Arena *arena,
                       Error *error) {
  Choice choice;
  if (attached_module(parts->attachments, text) != NULL) return true;
  if (!read_choice(text, arena, &choice, error)) return false;
  if (choice.sizes != NULL && id != PART_MODEL) {
    error_set(error, HANSA_USAGE_ERROR, "only a model takes sizes after its name, not '%s'", text);
    return fail_hint(error, "change a setting with --set NAME=VALUE");
  }
  if (!choice.is_file) return catalog_find(kinds[id].kind, choice.name, error) != NULL;
  return parts->sources != NULL || access(choice.name, R_OK) == 0 ||
         fail_file("open", choice.name, error);
}

static bool check_set_once(const Parts *parts, Error *error) {
  for (SettingFlag id = 0; id < SETTING_FLAG_COUNT; id++)
    for (size_t i = 0; parts->setting_flags[id] != NULL && i < parts->settings.count; i++) {
      const char *typed = parts->settings.items[i];
      size_t length = strcspn(typed, "=");
      if (typed[length] == '=' && names_setting(typed, length, id))
        return fail(error, HANSA_USAGE_ERROR, "--%s and --set %s say the same; give one",
                    setting_flag_names[id], typed);
    }
  return true;
}

bool parts_check(const Parts *parts, Error *error) {
  Arena arena = {0};
  bool ok = true;
  for (PartId id = 0; ok && id < PART_COUNT; id++)
    for (const char *rest = parts->names[id], *text; ok && rest != NULL;)
      ok = (text = next_choice(id, &rest, &arena, error)) != NULL &&
           check_part(parts, id, text, &arena, error);
  arena_destroy(&arena);
  return ok && check_set_once(parts, error) && settings_check(parts->settings, error);
}

Parts parts_for_training_alone(const Parts *parts) {
  Parts alone = *parts;
  alone.names[PART_ALGORITHM] = DEFAULT_ALGORITHM;
  alone.names[PART_SERVER_OPTIMIZER] = DEFAULT_OPTIMIZER;
  alone.names[PART_AGGREGATOR] = DEFAULT_AGGREGATOR;
  alone.ignores_unknown_settings = true;
  return alone;
}

bool parts_are_attached(const Attachments *attachments) {
  for (size_t i = 0; attachments != NULL && i < attachments->count; i++)
    if (attachments->items[i].emit != NULL) return true;
  return false;
}

bool parts_open(Compilation *compilation, Types *types, const Parts *parts,
                const Override *defaults, size_t default_count, Error *error) {
  *compilation = (Compilation){0};
  Override *overrides =
      memory_allocate(default_count + 1 + SETTING_FLAG_COUNT, sizeof *overrides, error);
  if (overrides == NULL) return false;
  size_t count = 0;
  for (; count < default_count; count++) {
    overrides[count] = defaults[count];
    overrides[count].optional |= parts->ignores_unknown_settings;
  }
  const char *sizes = parts->names[PART_MODEL] != NULL ? sizes_in(parts->names[PART_MODEL]) : NULL;
  if (sizes != NULL) overrides[count++] = (Override){"sizes", sizes, false};
  for (SettingFlag id = 0; id < SETTING_FLAG_COUNT; id++)
    if (parts->setting_flags[id] != NULL)
      overrides[count++] = (Override){setting_flag_names[id], parts->setting_flags[id],
                                      parts->ignores_unknown_settings};
  bool ok = compilation_open(compilation, types, overrides, count, parts->settings,
                             parts->ignores_unknown_settings, error);
  memory_free(overrides);
  parameters_use_for_training(&compilation->parameters, parts->resumed);
  if (ok && parts->sources != NULL) workspace_confine(compilation->workspace, parts->sources);
  return ok;
}

static void require_member(Builder *builder, PartId id, const Term *module, const char *name,
                           const char *member) {
  if (module == NULL || member == NULL || term_has_field(module, member)) return;
  builder_fail(builder, "contract", "the %s '%s' has no `pub` member '%s'", kinds[id].kind, name,
               member);
  builder_hint(builder, "`hansa show %s` prints one to start from", kinds[id].sample);
}

static const Term *load_module(Compilation *compilation, const Parts *parts, PartId id,
                               const char *text) {
  Builder *builder = &compilation->builder;
  Choice choice;
  if (builder_failed(builder) || !read_choice(text, builder->arena, &choice, builder->error))
    return NULL;
  const Attachment *attached = attached_module(parts->attachments, choice.name);
  const Term *module = attached != NULL
                           ? compilation_emit(compilation, attached->emit, attached->state, NULL)
                       : choice.is_file && parts->sources != NULL
                           ? module_from_file(compilation->workspace, choice.name)
                           : compilation_module(compilation, choice.name);
  for (size_t i = 0; i < COUNT_OF(kinds[id].members); i++)
    require_member(builder, id, module, choice.name, kinds[id].members[i]);
  if (id == PART_AGGREGATOR && !term_has_field(module, "wrap") &&
      !term_has_field(module, "for_clients"))
    require_member(builder, id, module, choice.name, "next");
  if (module == NULL || choice.sizes == NULL || term_has_field(module, "sizes")) return module;
  builder_fail(builder, "contract", "the model '%s' takes no sizes", choice.name);
  return builder_hint(builder, "leave out ':%s'", choice.sizes);
}

const Term *part_load(Compilation *compilation, const Parts *parts, PartId id) {
  const char *rest = parts->names[id];
  if (id != PART_AGGREGATOR) return load_module(compilation, parts, id, rest);
  Builder *builder = &compilation->builder;
  const Term **modules = builder_allocate(builder, strlen(rest) + 1, sizeof *modules);
  size_t count = 0;
  while (rest != NULL && !builder_failed(builder))
    modules[count++] =
        load_module(compilation, parts, id, next_choice(id, &rest, builder->arena, builder->error));
  return term_list(compilation->workspace, modules, count);
}

bool part_says(Compilation *compilation, const Term *module, const char *member) {
  const Term *said =
      term_has_field(module, member) ? term_field(compilation->workspace, module, member) : NULL;
  return said != NULL && said->kind == TERM_BOOL && said->truth;
}

const Term *parts_load(Compilation *compilation, const Parts *parts) {
  /* A run stores a digest of its files in the order that they load, so this order stays. */
  static const PartId order[PART_COUNT] = {
      PART_MODEL,      PART_ALGORITHM, PART_CLIENT_OPTIMIZER, PART_SERVER_OPTIMIZER,
      PART_AGGREGATOR, PART_TASK};
  const Term *modules[PART_COUNT] = {0};
  const char *names[PART_COUNT];
  for (const PartId *id = order; id < order + PART_COUNT; id++) {
    /* An algorithm and its task then agree on a setting that both declare. */
    workspace_share_settings(compilation->workspace,
                             *id == PART_TASK ? modules[PART_ALGORITHM] : NULL);
    names[*id] = kinds[*id].field;
    modules[*id] = part_load(compilation, parts, *id);
  }
  workspace_share_settings(compilation->workspace, NULL);
  return term_struct(compilation->workspace, modules, names, PART_COUNT);
}
