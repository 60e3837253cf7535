/* `hansa compare` shows runs side by side. Runs that differ only in their seed are one group. */
#include <string.h>

#include "commands/command.h"
#include "commands/compare_fits.h"
#include "data/cells/spellings.h"
#include "data/cells/unicode.h"
#include "render/page.h"
#include "runs/metrics/history.h"
#include "runs/record.h"
#include "runs/saved_run.h"

typedef struct {
  Names folders;
  const char *output;
} CompareRequest;

static const Option compare_options_list[] = {
    {TEXTS("runs", "RUN"), REQUIRED, FIELD(CompareRequest, folders), READS(A_RUN),
     ARGUMENT("folders that `hansa train --out` or `hansa fit --out` made")},
};
static const OptionGroup compare_options = {compare_options_list, COUNT_OF(compare_options_list)};

static const RequestPart request_parts[] = {
    {&compare_options, 0}, {&output_options, offsetof(CompareRequest, output)}, {0}};

typedef struct {
  const char *folder; /* the first run's, as is the record */
  json_object *record;
  History *histories;
  size_t count;
  const char *name;
} Group;

typedef struct {
  const char *output;
  Arena arena;
  Group *groups;
  size_t count;
} Comparison;

enum { MAX_SHOWN = 16 };

static bool differs(const json_object *first, const json_object *second, const Option *option) {
  static const char *const telling[] = {"data", "test", "rounds"};
  bool counts = option->recording == RECORD_FIXED
                    ? strcmp(option->info.name, "seed") != 0
                    : names_hold((Names){telling, COUNT_OF(telling)}, option->info.name);
  return counts && !records_agree(first, second, option);
}

static const char *programs_of(const json_object *record) {
  return json_member_text(json_object_object_get(record, "digests"), "programs");
}

static bool flags_agree(const json_object *first, const json_object *second) {
  const Option *option;
  for (size_t i = 0; (option = option_at(train_request_parts, i)) != NULL; i++)
    if (differs(first, second, option)) return false;
  return true;
}

static Group *group_of(Comparison *comparison, const json_object *record) {
  for (Group *group = comparison->groups; group < comparison->groups + comparison->count; group++)
    if (flags_agree(group->record, record) &&
        strcmp(programs_of(group->record), programs_of(record)) == 0)
      return group;
  return &comparison->groups[comparison->count++];
}

static bool add_run(Job *job, Comparison *comparison, const char *folder, size_t most,
                    Error *error) {
  const char *paths[RUN_FILE_COUNT];
  json_object *record = saved_run_record(folder, &comparison->arena, paths, error);
  if (record == NULL) return false;
  if (strcmp(json_member_text(record, "status"), "finished") != 0)
    job_say(job, HANSA_EVENT_WARNING,
            "'%s' has not finished, so its group is shown as far as it got", folder);
  const json_object *privacy = json_object_object_get(record, "privacy");
  if (privacy != NULL && !json_member_flag(privacy, "private"))
    job_say(job, HANSA_EVENT_WARNING,
            "'%s' is NOT PRIVATE, whatever its epsilon: its noise was seeded or zero", folder);
  Group *group = group_of(comparison, record);
  if (group->count == 0)
    *group = (Group){folder, record,
                     .histories = arena_allocate(&comparison->arena, most, sizeof(History), error)};
  return group->histories != NULL && history_read(paths[RUN_METRICS], SIZE_MAX, &comparison->arena,
                                                  &group->histories[group->count++], error);
}

/* A group is named by the flags in which any two differ, and by its first run if those fail. */
static bool name_group(Comparison *comparison, Group *group, Error *error) {
  Text text = {0};
  const Option *option;
  for (size_t i = 0; (option = option_at(train_request_parts, i)) != NULL; i++) {
    size_t other = 0;
    while (other < comparison->count &&
           !differs(group->record, comparison->groups[other].record, option))
      other++;
    if (other < comparison->count) record_add_option(group->record, option, &text);
  }
  size_t alike = 0;
  for (size_t i = 0; i < comparison->count; i++)
    alike += flags_agree(group->record, comparison->groups[i].record);
  if (text.count == 0 || alike > 1) text_add(&text, " %s", group->folder);
  if (alike > 1) text_add(&text, ", with its own edit of the programs");
  char *name = text_finish(&text, error);
  if (name == NULL) return false;
  group->name = name + 1;
  return arena_adopt(&comparison->arena, memory_free, name, error);
}

/* One for each group. */
static Curve *curves_of(Comparison *comparison, const char *metric, size_t *points, Error *error) {
  Curve *curves = arena_allocate(&comparison->arena, comparison->count, sizeof *curves, error);
  for (size_t i = 0; curves != NULL && i < comparison->count; i++) {
    const Group *group = &comparison->groups[i];
    if (!history_curve(group->histories, group->count, metric, &comparison->arena, &curves[i],
                       error))
      return NULL;
    curves[i].name = group->name;
    *points += curves[i].count;
  }
  return curves;
}

static Label describe_end(const char *metric, const Curve *curve, size_t run_count) {
  Label label = {"-"};
  if (curve->count == 0) return label;
  Point last = curve->points[curve->count - 1];
  snprintf(label.text, sizeof label.text, run_count > 1 ? "%.40s \u00b1 %.40s" : "%.40s",
           metric_display(metric, last.y).text, metric_display(metric, last.spread).text);
  return label;
}

typedef struct {
  const char *metrics[MAX_SHOWN];
  Curve *curves[MAX_SHOWN];
  size_t count;
} Columns;

static bool emit_group(Job *job, const Columns *columns, const Group *group, size_t index,
                       Error *error) {
  Text text = {0};
  text_add(&text, "%c  ", (char)('A' + index % 26));
  unicode_show(&text, group->name, 200);
  text_add(&text, " (%zu run%s)", group->count, group->count > 1 ? "s" : "");
  json_object *object = json_object_new_object();
  bool ok = json_attach_text(object, "group", group->name, error) &&
            json_attach(object, "runs", json_object_new_uint64(group->count), error) != NULL;
  for (size_t i = 0; ok && i < columns->count; i++) {
    const Curve *curve = &columns->curves[i][index];
    if (curve->count == 0) continue;
    Point last = curve->points[curve->count - 1];
    text_add(&text, "\n     %-14s %s", metric_title(columns->metrics[i]).text,
             describe_end(columns->metrics[i], curve, group->count).text);
    HansaMetric end[] = {{"round", last.x}, {"mean", last.y}, {"deviation", last.spread}};
    ok = metrics_to_json(end, COUNT_OF(end),
                         json_attach(object, columns->metrics[i], json_object_new_object(), error),
                         error);
  }
  ok = ok && job_result(job, &text, object, error);
  json_object_put(object);
  memory_free(text.items);
  return ok;
}

static bool write_page(Job *job, const Comparison *comparison, const Columns *columns,
                       Error *error) {
  Text page = {0};
  page_begin(&page, "Runs compared");
  page_add(&page, "p",
           "Each figure is the mean over a group's seeds, with one standard deviation.");
  text_add(&page, "<table><tr><th>group</th><th>runs</th>");
  for (size_t i = 0; i < columns->count; i++)
    page_add(&page, "th", metric_title(columns->metrics[i]).text);
  for (size_t row = 0; row < comparison->count; row++) {
    const Group *group = &comparison->groups[row];
    text_add(&page, "</tr><tr><td>");
    page_add_key(&page, row, group->name);
    text_add(&page, "</td><td>%zu</td>", group->count);
    for (size_t i = 0; i < columns->count; i++)
      page_add(&page, "td",
               describe_end(columns->metrics[i], &columns->curves[i][row], group->count).text);
  }
  text_add(&page, "</tr></table>\n");
  for (size_t i = 0; i < columns->count; i++)
    page_add_curves(&page, columns->metrics[i], columns->curves[i], comparison->count);
  page_end(&page);
  return job_output(job, comparison->output, &page, error);
}

static bool add_column(Comparison *comparison, const char *metric, Columns *columns, Error *error) {
  if (columns->count == MAX_SHOWN || names_hold((Names){columns->metrics, columns->count}, metric))
    return true;
  size_t points = 0;
  columns->metrics[columns->count] = metric;
  if ((columns->curves[columns->count] = curves_of(comparison, metric, &points, error)) == NULL)
    return false;
  columns->count += points > 0;
  return true;
}

/* The tasks' own scores come first, since the first column is the one that is plotted. */
static bool choose_columns(Comparison *comparison, Columns *columns, Error *error) {
  static const char *const common[] = {"test_loss", "train_loss", "epsilon"};
  for (const Group *group = comparison->groups; group < comparison->groups + comparison->count;
       group++)
    for (size_t i = 0; i < group->histories->column_count; i++) {
      const char *name = group->histories->names[i];
      if (strncmp(name, "test_", strlen("test_")) == 0 && strcmp(name, common[0]) != 0 &&
          strstr(name, "_personal_") == NULL && !add_column(comparison, name, columns, error))
        return false;
    }
  for (size_t i = 0; i < COUNT_OF(common); i++)
    if (!add_column(comparison, common[i], columns, error)) return false;
  return true;
}

static bool present(Job *job, Comparison *comparison, Error *error) {
  Columns columns = {0};
  if (!choose_columns(comparison, &columns, error)) return false;
  for (size_t i = 0; i < comparison->count; i++)
    if (!emit_group(job, &columns, &comparison->groups[i], i, error)) return false;
  if (comparison->output != NULL) return write_page(job, comparison, &columns, error);
  Text plot = {0};
  draw_curves(&plot, columns.metrics[0], columns.curves[0], comparison->count);
  return job_result(job, &plot, NULL, error);
}

static bool run_compare(Job *job, const Flags *flags, Error *error) {
  CompareRequest request = {0};
  flags_parse(flags, &request);

  Names folders = request.folders;
  bool are_fits;
  if (!compare_if_fits(job, folders, request.output, &are_fits, error)) return false;
  if (are_fits) return true;
  Comparison comparison = {.output = request.output};
  bool ok = (comparison.groups =
                 arena_allocate(&comparison.arena, folders.count, sizeof(Group), error)) != NULL;
  for (size_t i = 0; ok && i < folders.count; i++)
    ok = add_run(job, &comparison, folders.items[i], folders.count, error);
  for (size_t i = 0; ok && i < comparison.count; i++)
    ok = name_group(&comparison, &comparison.groups[i], error);
  ok = ok && present(job, &comparison, error);
  arena_destroy(&comparison.arena);
  return ok;
}

const Command compare_command = {
    {"compare", "Tabulate and plot runs over their seeds, or test fits against each other",
     "hansa compare runs/* -o comparison.html", COMMON("output")},
    request_parts,
    run_compare};
