/* Processes in the language: structs of functions, checked when they are made. */
#include <string.h>

#include "bundles/processes.h"
#include "lang/builtins.h"

static bool read_parts(Workspace *workspace, Arguments parts, Bundle *bundle) {
  Builder *builder = workspace->builder;
  for (size_t i = 0; i < parts.count; i++) {
    const char *name = name_at(parts.names, i);
    if (!bundle_set(builder, bundle, name != NULL ? name : "",
                    term_to_node(workspace, parts.items[i])))
      return false;
  }
  return bundle_check(builder, bundle);
}

static const Term *term_of(Workspace *workspace, const Bundle *bundle) {
  const Term *items[MAX_PARTS];
  const char *names[MAX_PARTS];
  size_t count = 0;
  for (size_t i = 0; i < MAX_PARTS; i++) {
    if (bundle->parts[i] == NULL) continue;
    names[count] = bundle->kind->parts[i];
    items[count++] = term_node(workspace, bundle->parts[i]);
  }
  return term_struct(workspace, items, names, count);
}

static bool read_process(Workspace *workspace, const Term *term, const BundleKind *kind,
                         Bundle *bundle) {
  *bundle = (Bundle){.kind = kind};
  return kind != NULL && term_expect(workspace, term, TERM_STRUCT, "a process") &&
         read_parts(workspace, arguments_of(term), bundle);
}

static const Term *run_process(Workspace *workspace, const Function *function,
                               Arguments arguments) {
  (void)function;
  Bundle bundle;
  bool ok =
      term_expect(workspace, arguments.items[0], TERM_TEXT, "the kind") &&
      read_process(workspace, arguments.items[1],
                   bundle_find_kind(workspace->builder, process_kinds, arguments.items[0]->text),
                   &bundle);
  return ok ? term_of(workspace, &bundle) : NULL;
}

static const Term *run_combine(Workspace *workspace, const Function *function,
                               Arguments arguments) {
  Builder *builder = workspace->builder;
  Bundle *processes = builder_allocate(builder, arguments.count + 1, sizeof *processes), combined;
  for (size_t i = 0; processes != NULL && i < arguments.count; i++) {
    if (name_at(arguments.names, i) == NULL)
      return builder_fail(builder, "argument",
                          "each process needs a name, as in %s(first = p, second = q)",
                          function->name);
    if (!read_process(workspace, arguments.items[i], &measured_process, &processes[i])) return NULL;
  }
  bool chain = strcmp(function->name, "chain_processes") == 0;
  return processes != NULL && processes_combine(builder, processes, arguments.names,
                                                arguments.count, chain, &combined)
             ? term_of(workspace, &combined)
             : NULL;
}

static const Term *run_map_estimate(Workspace *workspace, const Function *function,
                                    Arguments arguments) {
  (void)function;
  Bundle bundle;
  if (!read_process(workspace, arguments.items[0], &estimation_process, &bundle)) return NULL;
  const Type *estimate = bundle.parts[bundle_find_part(bundle.kind, "report")]->type->result;
  return process_map_estimate(workspace->builder, &bundle,
                              trace_packed(workspace, arguments.items[1], estimate))
             ? term_of(workspace, &bundle)
             : NULL;
}

const Function process_functions[] = {
    BUILTIN("process", run_process, {.name = "kind"}, {.name = "parts"}),
    {.name = "chain_processes", .run = run_combine, .variadic = true},
    {.name = "concatenate_processes", .run = run_combine, .variadic = true},
    BUILTIN("map_estimate", run_map_estimate, {.name = "process"}, {.name = "function"}),
    {0}};
