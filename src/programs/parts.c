#include "programs/parts.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "data/examples.h"
#include "programs/catalog.h"

typedef struct {
  OptionId option;
  bool federated; /* one client that trains alone has no use for it */
  const char *field, *kind;
  const char *members[2]; /* what its module must have */
} Part;

static const Part parts[] = {
    {OPTION_MODEL, false, "model", "model", {"create"}},
    {OPTION_ALGORITHM, true, "algorithm", "algorithm", {"init", "round"}},
    {OPTION_CLIENT_OPTIMIZER, false, "client_optimizer", "optimizer", {"client"}},
    {OPTION_SERVER_OPTIMIZER, true, "server_optimizer", "optimizer", {"server"}},
    {OPTION_AGGREGATOR, true, "aggregator", "aggregator", {0}},
};

/* Each is short for --set with its own name. */
static const OptionId setting_flags[] = {OPTION_CLIENT_LR, OPTION_CLIENT_MOMENTUM,
                                         OPTION_CLIENT_CLIP, OPTION_SERVER_LR};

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
  *choice = (Choice){name, sizes, strpbrk(name, "./") != NULL};
  return true;
}

/* Cuts the first of the part's choices off. Only aggregators come several at a time. */
static const char *next_choice(const Part *part, const char **rest, Arena *arena, Error *error) {
  const char *text = *rest + strspn(*rest, " ");
  size_t length = strcspn(text, part->option == OPTION_AGGREGATOR ? "," : "");
  *rest = text[length] != '\0' ? text + length + 1 : NULL;
  return arena_copy_text(arena, text, length, error);
}

static bool check_part(const Options *options, const Part *part, const char *text, Arena *arena,
                       Error *error) {
  Choice choice;
  if (attached_module(options->attachments, text) != NULL) return true;
  if (!read_choice(text, arena, &choice, error)) return false;
  if (choice.sizes != NULL && part->option != OPTION_MODEL) {
    error_set(error, HANSA_USAGE_ERROR, "only a model takes sizes after its name, not '%s'", text);
    return fail_hint(error, "change a setting with --set NAME=VALUE");
  }
  if (!choice.is_file) return catalog_find(part->kind, choice.name, error) != NULL;
  return access(choice.name, R_OK) == 0 || fail_file("open", choice.name, error);
}

static bool check_set_once(const Options *options, Error *error) {
  Names settings = option_list(options, OPTION_SET);
  for (const OptionId *id = setting_flags; id < setting_flags + COUNT_OF(setting_flags); id++)
    for (size_t i = 0; option_given(options, *id) && i < settings.count; i++) {
      const char *flag = option_info(*id)->name, *typed = settings.items[i];
      while (*flag != '\0' && (*typed == *flag || (*typed == '_' && *flag == '-'))) flag++, typed++;
      if (*flag == '\0' && *typed == '=')
        return fail(error, HANSA_USAGE_ERROR, "--%s and --set %s say the same; give one",
                    option_info(*id)->name, settings.items[i]);
    }
  return true;
}

bool parts_check(const Options *options, Error *error) {
  Arena arena = {0};
  bool ok = true;
  for (const Part *part = parts; ok && part < parts + COUNT_OF(parts); part++)
    for (const char *rest = option_text(options, part->option), *text; ok && rest != NULL;)
      ok = (text = next_choice(part, &rest, &arena, error)) != NULL &&
           check_part(options, part, text, &arena, error);
  arena_destroy(&arena);
  return ok && check_set_once(options, error) &&
         settings_check(option_list(options, OPTION_SET), error);
}

bool parts_open(Compilation *compilation, Types *types, const Options *options, bool regression,
                bool plain, Error *error) {
  Override overrides[2 + COUNT_OF(setting_flags)];
  size_t count = 0;
  const char *sizes = sizes_in(option_text(options, OPTION_MODEL));
  if (regression) overrides[count++] = (Override){"client_clip", "1", true};
  if (sizes != NULL) overrides[count++] = (Override){"sizes", sizes, false};
  for (const OptionId *id = setting_flags; id < setting_flags + COUNT_OF(setting_flags); id++)
    if (option_given(options, *id))
      overrides[count++] = (Override){option_info(*id)->name, option_text(options, *id), plain};
  bool ok = compilation_open(compilation, types, overrides, count, option_list(options, OPTION_SET),
                             plain, error);
  parameters_use_for_training(&compilation->parameters, option_flag(options, OPTION_RESUME)
                                                            ? option_text(options, OPTION_OUT)
                                                            : NULL);
  return ok;
}

static void require_member(Builder *builder, const Part *part, const Term *module, const char *name,
                           const char *member) {
  if (module == NULL || member == NULL || term_has_field(module, member)) return;
  builder_fail(builder, "contract", "the %s '%s' has no `pub` member '%s'", part->kind, name,
               member);
  builder_hint(builder, "`hansa show %s` prints one to start from",
               option_info(part->option)->default_value);
}

static const Term *load_part(Compilation *compilation, const Options *options, const Part *part,
                             const char *text) {
  Builder *builder = &compilation->builder;
  Choice choice;
  if (builder_failed(builder) || !read_choice(text, builder->arena, &choice, builder->error))
    return NULL;
  const Attachment *attached = attached_module(options->attachments, choice.name);
  const Term *module = attached != NULL
                           ? compilation_emit(compilation, attached->emit, attached->state, NULL)
                           : compilation_module(compilation, choice.name);
  for (size_t i = 0; i < COUNT_OF(part->members); i++)
    require_member(builder, part, module, choice.name, part->members[i]);
  if (part->option == OPTION_AGGREGATOR && !term_has_field(module, "wrap") &&
      !term_has_field(module, "for_clients"))
    require_member(builder, part, module, choice.name, "next");
  if (module == NULL || choice.sizes == NULL || term_has_field(module, "sizes")) return module;
  builder_fail(builder, "contract", "the model '%s' takes no sizes", choice.name);
  return builder_hint(builder, "leave out ':%s'", choice.sizes);
}

static const Term *load_chain(Compilation *compilation, const Options *options, const Part *part,
                              const char *rest) {
  Builder *builder = &compilation->builder;
  const Term **modules = builder_allocate(builder, strlen(rest) + 1, sizeof *modules);
  size_t count = 0;
  while (rest != NULL && !builder_failed(builder))
    modules[count++] = load_part(compilation, options, part,
                                 next_choice(part, &rest, builder->arena, builder->error));
  return term_list(compilation->workspace, modules, count);
}

bool part_is_own_code(const Options *options, OptionId id) {
  for (const Part *part = parts; part < parts + COUNT_OF(parts); part++)
    if (part->option == id && option_given(options, id))
      return strpbrk(option_text(options, id), "./") != NULL || parts_are_attached(options);
  return false;
}

bool parts_have_own_code(const Options *options) {
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    if (part_is_own_code(options, parts[i].option)) return true;
  return false;
}

bool parts_are_attached(const Options *options) {
  for (size_t i = 0; options->attachments != NULL && i < options->attachments->count; i++)
    if (options->attachments->items[i].emit != NULL) return true;
  return false;
}

bool parts_count_clusters(Types *types, const Options *options, uint32_t *count, Error *error) {
  Compilation compilation;
  const Term *algorithm =
      parts_open(&compilation, types, options, false, true, error)
          ? load_part(&compilation, options, &parts[1], option_text(options, OPTION_ALGORITHM))
          : NULL;
  const Term *clusters = term_has_field(algorithm, "clusters")
                             ? term_field(compilation.workspace, algorithm, "clusters")
                             : NULL;
  if (clusters != NULL &&
      (clusters->kind != TERM_INTEGER || clusters->integer < 2 || clusters->integer > MAX_LEVELS))
    error_set(error, HANSA_USAGE_ERROR, "`clusters` is a whole number from 2 to %d", MAX_LEVELS);
  if (term_has_field(algorithm, "create") && option_given(options, OPTION_MODEL))
    error_set(error, HANSA_USAGE_ERROR, "%s has a model of its own, so it takes no --model",
              option_text(options, OPTION_ALGORITHM));
  *count = clusters != NULL ? (uint32_t)clusters->integer : 0;
  compilation_close(&compilation);
  return error->status == HANSA_OK;
}

const Term *parts_load(Compilation *compilation, const Options *options, bool plain) {
  const Term *modules[COUNT_OF(parts)];
  const char *names[COUNT_OF(parts)];
  for (size_t i = 0; i < COUNT_OF(parts); i++) {
    const Part *part = &parts[i];
    const char *text = plain && part->federated ? option_info(part->option)->default_value
                                                : option_text(options, part->option);
    names[i] = part->field;
    modules[i] = part->option == OPTION_AGGREGATOR ? load_chain(compilation, options, part, text)
                                                   : load_part(compilation, options, part, text);
  }
  return term_struct(compilation->workspace, modules, names, COUNT_OF(parts));
}
