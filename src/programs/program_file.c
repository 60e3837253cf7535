#include "programs/program_file.h"

#include <string.h>

#include <sys/stat.h>

#include "base/file.h"
#include "compiler/forms.h"
#include "formats/bundle_folder.h"

bool program_file_open(ProgramFile *file, Types *types, const char *path, Names settings,
                       Error *error) {
  *file = (ProgramFile){.path = path};
  if (!compilation_open(&file->compilation, types, NULL, 0, settings, false, error)) return false;
  struct stat status;

  bool folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
  if (!folder && !file_has_suffix(path, ".pb")) {
    file->module = module_from_file(file->compilation.workspace, path);
    return workspace_check_overrides(file->compilation.workspace);
  }
  if (settings.count > 0) {
    error_set(error, HANSA_USAGE_ERROR, "'%s' is compiled, so it has no settings", path);
    return fail_hint(error, "give --set to `hansa compile`");
  }

  if (!folder)
    return (file->lambda = protobuf_read_file(&file->compilation.builder, path, (Resolver){0})) !=
           NULL;
  Bundle bundle;
  if (!bundle_load(&file->compilation.builder, path, &bundle)) return false;
  if (bundle.kind->join != NULL)
    return (file->lambda = form_join(&file->compilation.builder, &bundle)) != NULL;
  file->process = bundle;
  return true;
}

void program_file_close(ProgramFile *file) { compilation_close(&file->compilation); }

static const Node *process_part(const ProgramFile *file, const char *name) {
  size_t part = file->process.kind != NULL ? bundle_find_part(file->process.kind, name) : MAX_PARTS;
  return part < MAX_PARTS ? file->process.parts[part] : NULL;
}

static bool program_file_has_entry(const ProgramFile *file, const char *name) {
  if (process_part(file, name) != NULL) return true;
  const char *entry;
  for (size_t i = 0; (entry = module_entry_name(file->module, i)) != NULL; i++)
    if (strcmp(entry, name) == 0) return true;
  return false;
}

const Node *program_file_entry(ProgramFile *file, const char *name) {
  if (name == NULL && !program_file_has_entry(file, "main") && program_file_has_entry(file, "next"))
    name = "next";
  if (file->module != NULL) return module_compile(file->compilation.workspace, file->module, name);
  if (name == NULL) return file->lambda;
  if (process_part(file, name) != NULL) return process_part(file, name);
  Error *error = file->compilation.builder.error;
  error_set(error, HANSA_USAGE_ERROR, "'%s' has no function named '%s'", file->path, name);
  error_set_hint(error, "leave out '%s'", name);
  return NULL;
}

bool program_file_split(ProgramFile *file, const char *name, const char *kind_name, Bundle *form) {
  Builder *builder = &file->compilation.builder;
  const Node *lambda = program_file_entry(file, name), *initialize = NULL;
  const BundleKind *kind = bundle_find_kind(builder, bundle_kinds, kind_name);
  if (kind == &mapreduce_form && program_file_has_entry(file, "initialize"))
    initialize = program_file_entry(file, "initialize");
  return form_split(builder, kind, lambda, initialize != lambda ? initialize : NULL, form);
}
