/* `hansa show` prints a module of the library or a saved fit, or lists the modules. */
#include <unistd.h>

#include "base/file.h"
#include "commands/command.h"
#include "programs/catalog.h"
#include "runs/saved_fit.h"

typedef struct {
  const char *name;
} ShowRequest;

static const Option show_options_list[] = {
    {TEXT("name", "NAME", NULL), FIELD(ShowRequest, name),
     ARGUMENT("the module to print, or a folder that `hansa fit --out` made")},
};
static const OptionGroup show_options = {show_options_list, COUNT_OF(show_options_list)};

static const RequestPart request_parts[] = {{&show_options, 0}, {0}};

static bool show_module(Job *job, const LibraryModule *module, bool whole, Error *error) {
  Label name = catalog_name(module), summary = catalog_summary(module);
  json_object *object = json_object_new_object();
  bool ok = json_attach_text(object, "name", name.text, error) &&
            json_attach_text(object, "summary", summary.text, error) &&
            (!whole || json_attach_text(object, "source", module->text, error));
  if (ok) {
    Text text = {0};
    if (whole)
      text_add(&text, "%s", module->text);
    else
      text_add(&text, "%-16s %s", name.text, summary.text);
    ok = job_result(job, &text, object, error);
  }
  json_object_put(object);
  return ok;
}

/* A saved fit comes first, since its folder may well be called `cox`. A damaged one does not hide a
 * module, though. */
static bool show_named(Job *job, const char *name, Error *error) {
  json_object *record;
  Error damage = {0};
  bool is_whole = findings_read_fit(name, &record, &damage);
  if (record != NULL) {
    bool ok = fit_emit(json_object_object_get(record, "result"), job, error);
    json_object_put(record);
    return ok;
  }
  const LibraryModule *module = catalog_find(NULL, name, error);
  if (module == NULL && !is_whole) {
    *error = damage;
  } else if (module == NULL && access(file_path(name, "run.json").text, F_OK) == 0) {
    error_set(error, HANSA_DATA_ERROR, "'%s' is not a saved fit", name);
    error_set_hint(error, "its results are in the report.html there");
  }
  return module != NULL && show_module(job, module, true, error);
}

static bool run_show(Job *job, const Flags *flags, Error *error) {
  ShowRequest request = {0};
  flags_parse(flags, &request);

  if (request.name != NULL) return show_named(job, request.name, error);
  for (size_t i = 0; i < library_count(); i++)
    if (!show_module(job, library_at(i), false, error)) return false;
  return true;
}

const Command show_command = {{"show",
                               "Print a module of the library or a saved fit, or list the modules",
                               "hansa show fedavg > my.hansa", COMMON(NULL)},
                              request_parts,
                              run_show};
