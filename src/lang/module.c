/* Workspaces, and the loading of modules. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "lang/workspace.h"

Declaration *module_member(const Module *module, const char *name) {
  return map_get_bytes(&module->members, name, strlen(name));
}

/* Notes whether the value is tied to the open scope: by what it computes, or by what it reads. */
static const Term *compute(Workspace *workspace, Declaration *declaration) {
  Builder *builder = workspace->builder;
  const Scope *scope = builder->scope;
  size_t uses = workspace->region_uses, locals = scope != NULL ? scope->locals.count : 0;
  Span site = builder->span;
  Frame *frame = frame_create(workspace, declaration->definition, NULL);
  declaration->term =
      frame != NULL ? run_definition(workspace, declaration->definition, frame) : NULL;
  bool tied = workspace->region_uses != uses || (scope != NULL && scope->locals.count != locals);
  declaration->region = tied ? workspace->region : NULL;
  builder_at(builder, site);
  return declaration->term;
}

const Term *declaration_value(Workspace *workspace, Declaration *declaration) {
  if (workspace_failed(workspace)) return NULL;
  if (declaration->term == NULL) {
    builder_fail(workspace->builder, "order", "'%s' is used before it gets its value on line %zu",
                 declaration->name, span_line(declaration->span));
    return builder_hint(workspace->builder, "a value can use only those above it: move it up");
  }
  const Region *region = declaration->region;
  if (region == NULL) return declaration->term;
  workspace->region_uses++;
  bool visible = region->open && region->root == workspace->region->root;
  return visible ? declaration->term : compute(workspace, declaration);
}

/* What the values compute at run time is only checked here, in a scope that is thrown away. */
static void compute_values(Workspace *workspace, Module *module) {
  Builder *builder = workspace->builder;
  if (!region_open(workspace, true)) return;
  Scope scope, *outer = builder->scope;
  builder->scope = NULL;
  scope_open(builder, &scope, NULL, NULL);
  for (Declaration *member = module->declarations; member != NULL; member = member->next) {
    if (member->kind == DECLARATION_LET) compute(workspace, member);
    if (member->kind == DECLARATION_SETTING)
      member->term = setting_value(workspace, module, member, compute(workspace, member));
  }
  scope_close(builder, &scope, node_struct(builder, NULL, NULL, 0));
  builder->scope = outer;
  region_close(workspace);
}

static const char *file_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash != NULL ? slash + 1 : path;
}

const char *path_from_source(Workspace *workspace, const Source *source, const char *path) {
  Text text = {0};
  if (*path != '/' && source != NULL)
    text_add_bytes(&text, source->name, (size_t)(file_name(source->name) - source->name));
  text_add(&text, "%s", path);
  return keep_text(workspace, &text);
}

static bool is_internal(const char *text) {
  static const char mark[] = "# Internal:";
  return strncmp(text, mark, strlen(mark)) == 0;
}

static const Term *import(Workspace *workspace, const Module *module, const Declaration *declared) {
  Builder *builder = workspace->builder;
  const char *target = declared->target;
  point_at(workspace, declared->span);
  /* Internal modules change together, so they may use one another. */
  if (!declared->target_is_path && is_internal(module->source.text) && library_find(target) != NULL)
    return module_from_library(workspace, target);
  /* A bare name never means a file, which a module that the library gained later would hide. */
  if (!declared->target_is_path) return module_for_users(workspace, target);
  const char *path = path_from_source(workspace, &module->source, target);
  if (workspace->only_files != NULL || access(path, F_OK) == 0)
    return module_from_file(workspace, path);
  builder_fail(builder, "import", "there is no file '%s'", path);
  return builder_hint(builder, "the path starts from the folder of the file that imports it");
}

static bool check_source(Workspace *workspace, const char *name, const char *text, size_t length) {
  Builder *builder = workspace->builder;
  if (length > MAX_SOURCE_BYTES) {
    fail_limit(builder, "the size of this program in bytes", MAX_SOURCE_BYTES,
               "pass large data in as an argument");
  } else if (workspace->import_depth == MAX_IMPORT_DEPTH) {
    fail_limit(builder, "the depth of imports", MAX_IMPORT_DEPTH, "merge some of the modules");
  } else if (memchr(text, '\0', length) != NULL) {
    builder_fail(builder, "character", "'%s' holds zero bytes: it is UTF-16, or not text", name);
    builder_hint(builder, "save it as UTF-8");
  }
  return !builder_failed(builder);
}

static Module *module_create(Workspace *workspace, const char *name, const char *text,
                             size_t length) {
  static const char byte_order_mark[3] = "\xEF\xBB\xBF";
  Builder *builder = workspace->builder;
  if (length >= sizeof byte_order_mark &&
      memcmp(text, byte_order_mark, sizeof byte_order_mark) == 0) {
    text += sizeof byte_order_mark;
    length -= sizeof byte_order_mark;
  }
  if (!check_source(workspace, name, text, length)) return NULL;
  Module *module = builder_allocate(builder, 1, sizeof *module);
  if (module == NULL) return NULL;
  module->source =
      (Source){copy_text(workspace, name, strlen(name)),
               arena_copy_text(builder->arena, text, length, builder->error), .length = length};
  module->name = copy_text(workspace, file_name(name), strcspn(file_name(name), "."));
  module->term = term_create(workspace, (Term){TERM_MODULE, .module = module});
  module->next = workspace->modules;
  workspace->modules = module;
  return builder_failed(builder) ? NULL : module;
}

/* Registers the module under the key, which lives in the arena, unless that is NULL. */
static const Term *load(Workspace *workspace, Module *module, const char *key) {
  Builder *builder = workspace->builder;
  if (module == NULL || builder_failed(builder)) return NULL;
  if (key != NULL &&
      !map_put_bytes(&workspace->modules_by_key, key, strlen(key), module, builder->error))
    return NULL;
  Span site = builder->span;
  if (!parse_module(workspace, module) || !resolve_module(workspace, module)) return NULL;
  module->loading = true;
  workspace->import_depth++;
  for (Declaration *member = module->declarations; member != NULL && !builder_failed(builder);
       member = member->next) {
    if (member->kind == DECLARATION_IMPORT) member->term = import(workspace, module, member);
    if (member->kind == DECLARATION_FUNCTION)
      member->term = closure_create(workspace, member->definition, NULL);
  }
  compute_values(workspace, module);
  workspace->import_depth--;
  module->loading = false;
  builder_at(builder, site);
  return builder_failed(builder) ? NULL : module->term;
}

/* NULL, with no error, if it has not been loaded. */
static const Term *find_loaded(Workspace *workspace, const char *key) {
  const Module *module = map_get_bytes(&workspace->modules_by_key, key, strlen(key));
  if (module == NULL) return NULL;
  if (!module->loading) return module->term;
  builder_fail(workspace->builder, "import", "%s imports itself through this line",
               module->source.name);
  return builder_hint(workspace->builder, "move what the modules share into a module of its own");
}

const Term *module_for_users(Workspace *workspace, const char *name) {
  if (workspace_failed(workspace)) return NULL;
  const LibraryModule *found = library_find(name);
  if (found != NULL && !is_internal(found->text)) return module_from_library(workspace, name);
  builder_fail(workspace->builder, "import",
               found == NULL ? "the library has no module '%s'"
                             : "the module '%s' is internal, and may change in any release",
               name);
  Suggestion suggestion = {.typed = name};
  for (size_t i = 0; found == NULL && i < library_count(); i++)
    if (!is_internal(library_at(i)->text)) suggestion_offer(&suggestion, library_at(i)->name);
  if (suggestion.best != NULL)
    return builder_hint(workspace->builder, "did you mean '%s'?", suggestion.best);
  return builder_hint(workspace->builder,
                      "`hansa show` lists the library; for a file, write import \"%s.hansa\" as %s",
                      name, name);
}

const Term *module_from_library(Workspace *workspace, const char *name) {
  if (workspace_failed(workspace)) return NULL;
  const LibraryModule *found = library_find(name);
  const Term *loaded = find_loaded(workspace, found->name);
  if (loaded != NULL) return loaded;
  return load(workspace, module_create(workspace, found->path, found->text, found->length),
              found->name);
}

/* Its path is its key, as a path has a dot or a slash and a library module's name has neither. */
static const Term *module_from_sources(Workspace *workspace, const char *path) {
  const Sources *sources = workspace->only_files;
  for (const Source *each = sources->items; each < sources->items + sources->count; each++) {
    if (strcmp(each->name, path) != 0 || strpbrk(path, "./") == NULL) continue;
    const Term *loaded = find_loaded(workspace, each->name);
    return loaded != NULL
               ? loaded
               : load(workspace, module_create(workspace, path, each->text, each->length),
                      each->name);
  }
  return builder_fail(workspace->builder, "import", "'%s' is not among the sources", path);
}

const Term *module_from_file(Workspace *workspace, const char *path) {
  if (workspace_failed(workspace)) return NULL;
  if (workspace->only_files != NULL) return module_from_sources(workspace, path);
  Builder *builder = workspace->builder;
  /* A pipe has no real path, and is read each time. */
  char *real = realpath(path, NULL);
  const char *key = real != NULL ? copy_text(workspace, real, strlen(real)) : NULL;
  free(real);
  const Term *loaded = key != NULL ? find_loaded(workspace, key) : NULL;
  if (loaded != NULL || builder_failed(builder)) return loaded;
  size_t length = 0;
  char *text = file_read(path, MAX_SOURCE_BYTES, &length, builder->error);
  if (text == NULL) error_locate(builder->error, builder->span);
  Module *module = text != NULL ? module_create(workspace, path, text, length) : NULL;
  memory_free(text);
  return load(workspace, module, key);
}

const Term *module_from_text(Workspace *workspace, const char *name, const char *text,
                             size_t length) {
  if (workspace_failed(workspace)) return NULL;
  return load(workspace, module_create(workspace, name, text, length), NULL);
}

static void workspace_destroy(void *state) {
  Workspace *workspace = state;
  for (Module *module = workspace->modules; module != NULL; module = module->next) {
    map_destroy(&module->members);
    map_destroy(&module->placements);
  }
  map_destroy(&workspace->modules_by_key);
  map_destroy(&workspace->traces);
}

Workspace *workspace_create(Builder *builder, const Override *overrides, size_t count) {
  OverrideUse *uses = builder_allocate(builder, count, sizeof *uses);
  Workspace *workspace = builder_allocate(builder, 1, sizeof *workspace);
  if (workspace == NULL) return NULL;
  *workspace = (Workspace){.builder = builder, .overrides = uses, .override_count = count};
  if (!arena_adopt(builder->arena, workspace_destroy, workspace, builder->error)) return NULL;
  for (size_t i = 0; i < count; i++)
    uses[i].override =
        (Override){copy_text(workspace, overrides[i].name, strlen(overrides[i].name)),
                   copy_text(workspace, overrides[i].value, strlen(overrides[i].value)),
                   overrides[i].optional};
  const Term *prelude = module_from_library(workspace, "prelude");
  if (prelude == NULL) return NULL;
  workspace->prelude = prelude->module;
  return workspace;
}

bool module_hides(const Term *module, const char *name) {
  return module != NULL && module->kind == TERM_MODULE &&
         module_member(module->module, name) != NULL && !term_has_field(module, name);
}

String module_source(const Term *module) {
  if (module == NULL || module->kind != TERM_MODULE) return (String){0};
  return (String){module->module->source.text, module->module->source.length};
}

void workspace_read_parameters_with(Workspace *workspace, ParameterReader *read, void *state) {
  workspace->read_parameters = read;
  workspace->reader_state = state;
}

void workspace_confine(Workspace *workspace, const Sources *sources) {
  workspace->only_files = sources;
  workspace->read_parameters = NULL;
}

const Source *workspace_own_source(const Workspace *workspace, size_t index) {
  for (const Module *module = workspace->modules; module != NULL; module = module->next)
    if (map_get_bytes(&workspace->modules_by_key, module->name, strlen(module->name)) != module &&
        index-- == 0)
      return &module->source;
  return NULL;
}

Digest workspace_digest_files(const Workspace *workspace) {
  Hash hash;
  hash_begin(&hash);
  const Source *source;
  for (size_t i = 0; (source = workspace_own_source(workspace, i)) != NULL; i++)
    hash_add_text(&hash, source->text);
  return hash_finish(&hash);
}
