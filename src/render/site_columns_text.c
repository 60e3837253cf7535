#include "render/site_columns_text.h"

#include <stdio.h>
#include <string.h>

#include "data/cells/unicode.h"
#include "render/sheet.h"
#include "render/terminal.h"

/* More sites than the first are summed up, and what is past any of the others is left to --json. */
enum { SITES_ABREAST = 6, LISTED_COLUMNS = 50, LISTED_DIFFERENCES = 30, LISTED = 4 };
enum { CELL_WIDTH = 24, VALUE_WIDTH = 60 };

static json_object *member(const json_object *object, const char *key) {
  return json_object_object_get(object, key);
}

static const char *plural(size_t count) { return count == 1 ? "" : "s"; }

static void add_list(Text *text, const json_object *names, const char *gap) {
  size_t count = json_count(names);
  for (size_t i = 0; i < count && i < LISTED; i++) {
    text_add(text, "%s", i > 0 ? gap : "");
    unicode_show(text, json_object_get_string(json_item(names, i)), NAME_WIDTH / 2);
  }
  if (count > LISTED) text_add(text, " and %zu more", count - LISTED);
}

/* ---- The table ---- */

static Label describe(const json_object *own) {
  Label label;
  const char *unit = json_member_text(own, "unit");
  snprintf(label.text, sizeof label.text, "%s%.40s%s%.12s", member(own, "label") ? "label: " : "",
           json_member_text(own, "kind"), *unit != '\0' ? ", " : "", unit);
  return label;
}

/* As "number at 98, absent at 2", in the order in which they are met. */
static void add_summary(const json_object *sites, Text *text) {
  size_t shown = 0;
  for (struct lh_entry *each = json_first_member(sites); each != NULL; each = each->next) {
    Label own = describe(lh_entry_v(each));
    size_t count = 0;
    bool is_first = true, has_passed = false;
    for (struct lh_entry *other = json_first_member(sites); is_first && other != NULL;
         other = other->next) {
      has_passed |= other == each;
      if (strcmp(describe(lh_entry_v(other)).text, own.text) == 0) count++, is_first = has_passed;
    }
    if (!is_first) continue;
    text_add(text, "%s%s", shown++ > 0 ? "; " : "", own.text);
    if (count < (size_t)json_object_object_length(sites)) text_add(text, " at %zu", count);
  }
}

/* Empties the text. */
static void add_cell(Sheet *sheet, Text *text) {
  sheet->texts.failed |= text->failed;
  sheet_add_text(sheet, "%s", text->count > 0 && !text->failed ? text->items : "");
  text->count = 0;
}

static void add_row(Sheet *sheet, const json_object *column, bool differs, bool is_abreast) {
  const json_object *sites = member(column, "sites");
  Text cell = {0};
  sheet_add_row(sheet, SHEET_PLAIN);
  text_add(&cell, differs ? "* " : "  ");
  unicode_show(&cell, json_member_text(column, "name"), NAME_WIDTH);
  add_cell(sheet, &cell);
  for (struct lh_entry *each = json_first_member(sites); is_abreast && each != NULL;
       each = each->next) {
    unicode_show(&cell, describe(lh_entry_v(each)).text, CELL_WIDTH);
    add_cell(sheet, &cell);
  }
  if (!is_abreast) add_summary(sites, &cell), add_cell(sheet, &cell);
  add_list(&cell, member(column, "levels"), " | ");
  add_cell(sheet, &cell);
  memory_free(cell.items);
}

/* The differences come in the order of the columns, after those that name none. */
static bool is_next_to_differ(const json_object *column, const json_object *differences,
                              size_t *next) {
  bool differs = false;
  for (; *next < json_count(differences); ++*next) {
    const json_object *name = member(json_item(differences, *next), "column");
    if (name == NULL) continue;
    if (!json_object_equal((json_object *)name, member(column, "name"))) break;
    differs = true;
  }
  return differs;
}

/* Where there are too many columns, those that differ have the room first. */
static void draw_table(const json_object *result, Text *text) {
  const json_object *columns = member(result, "columns"),
                    *differences = member(result, "differences"),
                    *sites = member(json_item(columns, 0), "sites");
  size_t count = json_count(columns), differing = 0, shown = 0;
  if (count == 0) return;
  for (size_t i = 0, next = 0; i < count; i++)
    differing += is_next_to_differ(json_item(columns, i), differences, &next);
  bool is_abreast = json_object_object_length(sites) <= SITES_ABREAST;
  Sheet sheet = {0};
  Text heading = {0};
  sheet_add_column(&sheet, SHEET_WORDS, "  Column", NULL);
  for (struct lh_entry *each = json_first_member(sites); is_abreast && each != NULL;
       each = each->next, heading.count = 0) {
    unicode_show(&heading, lh_entry_k(each), CELL_WIDTH);
    sheet_add_column(&sheet, SHEET_WORDS, heading.items, NULL);
  }
  if (!is_abreast) sheet_add_column(&sheet, SHEET_WORDS, "At the sites", NULL);
  sheet_add_column(&sheet, SHEET_WORDS, "Levels", NULL);
  size_t spare = differing < LISTED_COLUMNS ? LISTED_COLUMNS - differing : 0;
  for (size_t i = 0, next = 0; i < count && shown < LISTED_COLUMNS; i++) {
    bool differs = is_next_to_differ(json_item(columns, i), differences, &next);
    if (!differs && spare == 0) continue;
    spare -= !differs;
    shown++;
    add_row(&sheet, json_item(columns, i), differs, is_abreast);
  }
  text_add(text, "\n");
  text->failed |= heading.failed;
  sheet_draw(&sheet, text);
  sheet_destroy(&sheet);
  memory_free(heading.items);
  if (shown < count)
    text_add(text, "\n    and %zu more%s, which --json lists", count - shown,
             differing <= shown ? " with no difference" : "");
}

/* ---- The differences ---- */

static void draw_group(const json_object *group, Text *text) {
  text_add(text, "\n    ");
  if (member(group, "sites") == NULL) text_add(text, "some sites");
  add_list(text, member(group, "sites"), ", ");
  text_add(text, ": ");
  unicode_show(text, json_member_text(group, "value"), VALUE_WIDTH);
  if (member(group, "flags") == NULL) return;
  text_add(text, "\n      ");
  unicode_show(text, json_member_text(group, "flags"), SIZE_MAX);
}

static void draw_difference(const json_object *difference, Text *text) {
  const json_object *groups = member(difference, "groups");
  text_add(text, "\n\n");
  if (member(difference, "column") != NULL) {
    text_add(text, "'");
    unicode_show(text, json_member_text(difference, "column"), VALUE_WIDTH);
    text_add(text, "' ");
  }
  text_add(text, "%s.", json_member_text(difference, "what"));
  for (size_t i = 0; i < json_count(groups) && i < LISTED; i++)
    draw_group(json_item(groups, i), text);
  if (json_count(groups) > LISTED)
    text_add(text, "\n    and %zu more, which --json lists", json_count(groups) - LISTED);
  text_add(text, "\n  ");
  unicode_show(text,
               member(difference, "cure") != NULL ? json_member_text(difference, "cure")
                                                  : "This does not stop a training",
               SIZE_MAX);
  text_add(text, ".");
}

/* Those that need a cure come first. */
static void draw_differences(const json_object *differences, Text *text) {
  size_t count = json_count(differences), shown = 0;
  for (int is_harmless = 0; is_harmless < 2; is_harmless++)
    for (size_t i = 0; i < count && shown < LISTED_DIFFERENCES; i++)
      if ((member(json_item(differences, i), "cure") == NULL) == is_harmless)
        draw_difference(json_item(differences, i), text), shown++;
  if (shown < count) text_add(text, "\n\nThere are %zu more, which --json lists.", count - shown);
}

static void draw_refusals(const json_object *sites, Text *text) {
  size_t count = 0;
  for (size_t i = 0; i < json_count(sites); i++) {
    const json_object *site = json_item(sites, i);
    if (member(site, "error") == NULL || count++ >= LISTED) continue;
    text_add(text, "\n\nNot compared: ");
    unicode_show(text, json_member_text(site, "error"), SIZE_MAX);
    if (*json_member_text(site, "hint") != '\0') text_add(text, "\n  hint: ");
    unicode_show(text, json_member_text(site, "hint"), SIZE_MAX);
  }
  if (count > LISTED)
    text_add(text, "\n\nNor are %zu more sites, which --json lists.", count - LISTED);
}

void site_columns_draw(const json_object *result, Text *text) {
  size_t sites = json_count(member(result, "sites")),
         columns = json_count(member(result, "columns")),
         differences = json_count(member(result, "differences"));
  size_t compared = 0;
  for (size_t i = 0; i < sites; i++)
    compared += member(json_item(member(result, "sites"), i), "error") == NULL;
  if (compared < sites) text_add(text, "%zu of ", compared);
  text_add(text, "%zu site%s, %zu column%s, ", sites, plural(sites), columns, plural(columns));
  if (differences == 0)
    text_add(text, "no differences found");
  else
    text_add(text, "%zu difference%s", differences, plural(differences));
  draw_refusals(member(result, "sites"), text);
  draw_table(result, text);
  draw_differences(member(result, "differences"), text);
  draw_sentences(text, "Withheld", member(result, "withheld"));
}
