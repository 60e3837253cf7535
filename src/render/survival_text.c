#include "render/survival_text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "data/cells/unicode.h"
#include "render/page.h"

/* A chart has a step for each of this many equal stretches of time at most. */
enum { MOST_STAIRS = 700 };

typedef struct {
  const json_object *summary;
  const char *name;
  const json_object *lines; /* in order of time */
  size_t count;
} Group;

static size_t count_groups(const json_object *answer) {
  return json_count(json_object_object_get(answer, "medians"));
}

static bool is_grouped(const json_object *answer) {
  return json_object_is_type(json_object_object_get(answer, "result"), json_type_object);
}

static Group group_at(const json_object *answer, size_t place) {
  const json_object *summary = json_item(json_object_object_get(answer, "medians"), place),
                    *lines = json_object_object_get(answer, "result");
  const char *name = is_grouped(answer) ? json_member_text(summary, "group") : "All";
  if (is_grouped(answer)) lines = json_object_object_get(lines, name);
  return (Group){summary, name, lines, json_count(lines)};
}

static double cell(Group group, size_t line, const char *key) {
  return json_member_number(json_item(group.lines, line), key);
}

/* How many lines come before that time or, with `includes`, at it too. */
static size_t count_lines(Group group, double time, bool includes) {
  size_t low = 0, high = group.count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    double at = cell(group, middle, "time");
    if (at < time || (includes && at == time))
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

/* Nothing is known after the last time, unless nobody is left. */
static double height_at(Group group, double time, const char *key) {
  size_t count = count_lines(group, time, true);
  if (count == 0) return 1;
  bool is_over = time > cell(group, group.count - 1, "time");
  return is_over && cell(group, count - 1, "survival") > 0 ? NAN : cell(group, count - 1, key);
}

static double at_risk_at(Group group, double time) {
  size_t next = count_lines(group, time, false);
  return next < group.count ? cell(group, next, "at_risk") : 0;
}

static Axis time_axis(const json_object *answer) {
  double last = 0;
  for (size_t i = 0; i < count_groups(answer); i++) {
    Group group = group_at(answer, i);
    last = fmax(last, cell(group, group.count - 1, "time"));
  }
  return axis_covering(NULL, 0, last);
}

static const Axis share_axis = {0, 1, 0.2, .is_percent = true};

/* ---- Tables ---- */

static void add_count(Sheet *sheet, double count) {
  sheet_add_number(sheet, count, number_short_label(count));
}

static void add_group_column(Sheet *sheet, const json_object *answer) {
  sheet_add_column(sheet, SHEET_WORDS, is_grouped(answer) ? "Group" : NULL,
                   is_grouped(answer) ? "group" : NULL);
}

static void start_row(Sheet *sheet, Group group) {
  sheet_add_row(sheet, SHEET_PLAIN);
  sheet_add_text(sheet, "%s", group.name);
}

/* One column for people, and the two ends for CSV. */
static void add_interval_columns(Sheet *sheet, const json_object *answer) {
  sheet_add_column(sheet, SHEET_NUMBERS,
                   number_level_label(json_member_number(answer, "level")).text, NULL);
  sheet_add_column(sheet, SHEET_NUMBERS, NULL, "low");
  sheet_add_column(sheet, SHEET_NUMBERS, NULL, "high");
}

static void add_estimate(Sheet *sheet, double estimate, double low, double high,
                         Label (*label)(double)) {
  sheet_add_number(sheet, estimate, label(estimate));
  if (isnan(low) && isnan(high))
    sheet_add_text(sheet, "-");
  else
    sheet_add_text(sheet, "%s to %s", label(low).text, label(high).text);
  sheet_add_number(sheet, low, label(low));
  sheet_add_number(sheet, high, label(high));
}

static Label median_label(double time) {
  return isnan(time) ? (Label){"not reached"} : number_short_label(time);
}

static Sheet list_medians(const json_object *answer) {
  Sheet sheet = {.name = "medians"};
  bool is_tested = json_object_object_get(answer, "log_rank") != NULL &&
                   !isnan(json_member_number(group_at(answer, 0).summary, "expected"));
  add_group_column(&sheet, answer);
  sheet_add_column(&sheet, SHEET_NUMBERS, "Rows", "rows");
  sheet_add_column(&sheet, SHEET_NUMBERS, "Events", "events");
  if (is_tested) sheet_add_column(&sheet, SHEET_NUMBERS, "Expected", "expected");
  sheet_add_column(&sheet, SHEET_NUMBERS, "Median", "median");
  add_interval_columns(&sheet, answer);
  for (size_t i = 0; i < count_groups(answer); i++) {
    const json_object *summary = group_at(answer, i).summary;
    double expected = json_member_number(summary, "expected");
    start_row(&sheet, group_at(answer, i));
    add_count(&sheet, json_member_number(summary, "rows"));
    add_count(&sheet, json_member_number(summary, "events"));
    if (is_tested) sheet_add_number(&sheet, expected, number_fixed_label(expected));
    add_estimate(&sheet, json_member_number(summary, "median"), json_member_number(summary, "low"),
                 json_member_number(summary, "high"), median_label);
  }
  return sheet;
}

static Sheet list_round_times(const json_object *answer) {
  Sheet sheet = {.name = "round_times"};
  Axis axis = time_axis(answer);
  add_group_column(&sheet, answer);
  sheet_add_column(&sheet, SHEET_NUMBERS, "Time", "time");
  sheet_add_column(&sheet, SHEET_NUMBERS, "At risk", "at_risk");
  sheet_add_column(&sheet, SHEET_NUMBERS, "Survival", "survival");
  add_interval_columns(&sheet, answer);
  for (size_t i = 0; i < count_groups(answer); i++) {
    Group group = group_at(answer, i);
    for (int tick = 0; tick <= axis_step_count(axis); tick++) {
      double time = axis_tick(axis, tick);
      if (at_risk_at(group, time) == 0) break;
      start_row(&sheet, group);
      sheet_add_number(&sheet, time, axis_label(axis, tick));
      add_count(&sheet, at_risk_at(group, time));
      add_estimate(&sheet, height_at(group, time, "survival"), height_at(group, time, "low"),
                   height_at(group, time, "high"), number_percent_label);
    }
  }
  return sheet;
}

static Sheet list_at_risk(const json_object *answer) {
  Sheet sheet = {.title = "Number at risk"};
  Axis axis = time_axis(answer);
  sheet_add_column(&sheet, SHEET_WORDS, "Group", NULL);
  for (int tick = 0; tick <= axis_step_count(axis); tick++) {
    Label heading;
    snprintf(heading.text, sizeof heading.text, "%s%.40s", tick == 0 ? "At time " : "",
             axis_label(axis, tick).text);
    sheet_add_column(&sheet, SHEET_NUMBERS, heading.text, NULL);
  }
  for (size_t i = 0; i < count_groups(answer); i++) {
    start_row(&sheet, group_at(answer, i));
    for (int tick = 0; tick <= axis_step_count(axis); tick++)
      add_count(&sheet, at_risk_at(group_at(answer, i), axis_tick(axis, tick)));
  }
  return sheet;
}

static Sheet list_curves(const json_object *answer) {
  static const char *const keys[] = {"time",     "at_risk", "events", "censored",
                                     "survival", "low",     "high"};
  Sheet sheet = {.name = "survival"};
  add_group_column(&sheet, answer);
  for (size_t key = 0; key < COUNT_OF(keys); key++)
    sheet_add_column(&sheet, SHEET_NUMBERS, NULL, keys[key]);
  for (size_t i = 0; i < count_groups(answer); i++) {
    Group group = group_at(answer, i);
    for (size_t line = 0; line < group.count; line++) {
      start_row(&sheet, group);
      for (size_t key = 0; key < COUNT_OF(keys); key++)
        sheet_add_number(&sheet, cell(group, line, keys[key]), (Label){""});
    }
  }
  return sheet;
}

Sheet survival_sheet(const json_object *answer, SurvivalSheet which) {
  static Sheet (*const lists[SURVIVAL_SHEET_COUNT])(const json_object *) = {
      list_curves, list_medians, list_round_times, list_at_risk};
  return lists[which](answer);
}

static void show_sheet(const json_object *answer, SurvivalSheet which,
                       void (*show)(const Sheet *, Text *), Text *text) {
  Sheet sheet = survival_sheet(answer, which);
  text_add(text, "\n");
  show(&sheet, text);
  sheet_destroy(&sheet);
}

/* ---- Sentences ---- */

static Label describe_rows(const json_object *answer) {
  double rows = json_member_number(answer, "rows"),
         missing = json_member_number(answer, "missing_rows");
  Label label;
  int length = snprintf(label.text, sizeof label.text, "%.0f row%s, of which %.0f had the event.",
                        rows, rows == 1 ? "" : "s", json_member_number(answer, "events"));
  if (missing > 0)
    snprintf(label.text + length, sizeof label.text - (size_t)length,
             " %.0f more %s left out for a missing value%s.", missing,
             missing == 1 ? "was" : "were",
             json_count(json_object_object_get(answer, "withheld")) > 0 ? ", or withheld by a site"
                                                                        : "");
  return label;
}

static Label describe_test(const json_object *test) {
  double degrees = json_member_number(test, "degrees");
  const char *kind = json_member_text(test, "kind");
  Label label, p_value = number_p_label(json_member_number(test, "p_value"));
  snprintf(label.text, sizeof label.text,
           "Log-rank test%s: chi-squared %.12s on %.0f degree%s of freedom, p %s%.12s.",
           strcmp(kind, "stratified") == 0    ? ", stratified by site"
           : strcmp(kind, "approximate") == 0 ? ", approximate"
                                              : "",
           number_label(json_member_number(test, "statistic"), 4).text, degrees,
           degrees == 1 ? "" : "s", p_value.text[0] == '<' ? "" : "= ", p_value.text);
  return label;
}

/* ---- A terminal ---- */

static void draw_groups(const json_object *answer, Text *text) {
  enum { MOST_CURVES = 8 };
  Point points[MOST_CURVES][PLOT_WIDTH];
  Curve curves[MOST_CURVES];
  size_t count = count_groups(answer);
  if (count > MOST_CURVES) return;
  Axis axis = time_axis(answer);
  for (size_t i = 0; i < count; i++) {
    Group group = group_at(answer, i);
    curves[i] = (Curve){group.name, points[i], 0};
    for (int column = 0; column < PLOT_WIDTH; column++) {
      double time = axis.high * column / (PLOT_WIDTH - 1),
             height = height_at(group, time, "survival");
      if (!isnan(height)) points[i][curves[i].count++] = (Point){time, height, 0};
    }
  }
  text_add(text, "\n");
  draw_plot(text, "time", axis, share_axis, curves, count);
  for (size_t i = 0; is_grouped(answer) && i < count; i++) {
    text_add(text, "%s%c: ", i == 0 ? "\n            " : "  ", (char)('A' + i));
    unicode_show(text, curves[i].name, NAME_WIDTH);
  }
}

void survival_draw(const json_object *answer, Text *text) {
  const json_object *test = json_object_object_get(answer, "log_rank");
  unicode_show(text, json_member_text(answer, "title"), SIZE_MAX);
  if (count_groups(answer) > 0) {
    draw_line(text, describe_rows(answer).text);
    draw_groups(answer, text);
    show_sheet(answer, SURVIVAL_ROUND_TIMES, sheet_draw, text);
    show_sheet(answer, SURVIVAL_MEDIANS, sheet_draw, text);
  }
  if (test != NULL) text_add(text, "\n\n%s", describe_test(test).text);
  draw_sentences(text, "Note", json_object_object_get(answer, "notes"));
  draw_sentences(text, "Withheld", json_object_object_get(answer, "withheld"));
}

/* ---- A page ---- */

/* Lines that fall in one stretch of time are drawn as the last of them. */
static Stairs list_stairs(Group group, Axis axis, Stair *steps) {
  size_t count = 1;
  steps[0] = (Stair){0, {1, 1, 1}, false};
  double stretch = -1;
  for (size_t line = 0; line < group.count; line++) {
    double time = cell(group, line, "time"), own = floor(axis_share(axis, time) * MOST_STAIRS);
    bool is_new = own > stretch && count < MOST_STAIRS + 2;
    bool is_marked = cell(group, line, "censored") > 0 || (!is_new && steps[count - 1].is_marked);
    count += is_new;
    stretch = own;
    steps[count - 1] = (Stair){time,
                               {cell(group, line, "survival"), fmax(cell(group, line, "low"), 0),
                                fmax(cell(group, line, "high"), 0)},
                               is_marked};
  }
  return (Stairs){group.name, steps, count};
}

static void add_chart(const json_object *answer, Text *page) {
  size_t count = count_groups(answer);
  Error error = {0};
  Stairs *all = memory_allocate(count, sizeof *all, &error);
  Stair *steps = memory_allocate(count * (MOST_STAIRS + 2), sizeof *steps, &error);
  Chart chart = {"Kaplan-Meier estimate",
                 count <= PAGE_MOST_BANDS
                     ? "A band is the confidence interval at each time. A tick marks a censoring."
                     : "A tick marks a censoring.",
                 json_member_text(answer, "time"),
                 "share without the event",
                 time_axis(answer),
                 share_axis,
                 .is_wide = true};
  page->failed |= all == NULL || steps == NULL;
  for (size_t i = 0; !page->failed && i < count; i++)
    all[i] = list_stairs(group_at(answer, i), chart.x, steps + i * (MOST_STAIRS + 2));
  if (!page->failed) page_add_stairs(page, &chart, all, count);
  memory_free(all);
  memory_free(steps);
}

void survival_add_to_page(const json_object *answer, Text *page) {
  const json_object *test = json_object_object_get(answer, "log_rank");
  if (count_groups(answer) == 0) return;
  page_add(page, "p", describe_rows(answer).text);
  add_chart(answer, page);
  show_sheet(answer, SURVIVAL_AT_RISK, sheet_add_to_page, page);
  page_add(page, "h2", "Median survival");
  show_sheet(answer, SURVIVAL_MEDIANS, sheet_add_to_page, page);
  if (test != NULL) page_add(page, "p", describe_test(test).text);
  page_add(page, "h2", "Survival at round times");
  show_sheet(answer, SURVIVAL_ROUND_TIMES, sheet_add_to_page, page);
}
