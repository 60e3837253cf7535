#include "render/fit_text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "render/fit_sheets.h"
#include "render/page.h"

/* A terminal and a page get the same words and tables. */
typedef struct {
  const json_object *fit;
  Text *out;
  bool is_page;
  Text words; /* the paragraph that is being written */
} Writer;

static json_object *part(const Writer *writer, const char *key) {
  return json_object_object_get(writer->fit, key);
}

static double figure(const Writer *writer, const char *key) {
  return json_member_number(writer->fit, key);
}

static void add_gap(Writer *writer) {
  if (!writer->is_page) text_add(writer->out, "\n");
}

static void end_paragraph(Writer *writer, const char *tag) {
  writer->out->failed |= writer->words.failed;
  if (writer->words.count == 0) return;
  if (writer->is_page)
    page_add(writer->out, tag, writer->words.items);
  else
    draw_line(writer->out, writer->words.items);
  writer->words.count = 0;
}

static void add_heading(Writer *writer, const char *heading) {
  add_gap(writer);
  text_add(&writer->words, "%s", heading);
  end_paragraph(writer, "h2");
}

/* Takes the sheet. If it has no rows, neither it nor the heading is shown. */
static void add_sheet(Writer *writer, const char *heading, Sheet sheet) {
  writer->out->failed |= sheet.texts.failed;
  if (sheet.rows.count > 0) {
    if (heading != NULL)
      add_heading(writer, heading);
    else
      add_gap(writer);
    (writer->is_page ? sheet_add_to_page : sheet_draw)(&sheet, writer->out);
  }
  sheet_destroy(&sheet);
}

/* ---- Sentences ---- */

static const char *plural(double count) { return count == 1 ? "" : "s"; }

static void add_rows(Writer *writer) {
  Text *words = &writer->words;
  double rows = figure(writer, "rows"), clients = figure(writer, "clients"),
         events = figure(writer, "events"), missing = figure(writer, "missing_rows");
  text_add(words, "%s row%s", number_short_label(rows).text, plural(rows));
  if (!isnan(events))
    text_add(words, " with %s event%s", number_short_label(events).text, plural(events));
  if (clients > 1) text_add(words, ", from %s sites", number_short_label(clients).text);
  text_add(words, ".");
  if (missing > 0)
    text_add(words, " %s more %s left out for a missing value%s%s.",
             number_short_label(missing).text, missing == 1 ? "was" : "were",
             part(writer, "weights") != NULL ? " or a weight of 0" : "",
             json_count(part(writer, "withheld")) > 0 ? ", or withheld by a site" : "");
  end_paragraph(writer, "p");
}

static void add_references(Writer *writer) {
  struct lh_entry *first = json_first_member(part(writer, "references"));
  for (struct lh_entry *at = first; at != NULL; at = at->next)
    text_add(&writer->words, "%s%s = %s%s",
             at != first        ? ""
             : at->next != NULL ? "Reference levels: "
                                : "Reference level: ",
             (const char *)lh_entry_k(at),
             json_member_text(part(writer, "references"), lh_entry_k(at)),
             at->next != NULL ? "; " : ".");
  end_paragraph(writer, "p");
}

typedef struct {
  const char *key, *name;
  bool is_fixed; /* it has two decimals */
} Figure;

/* One line of "Name 1.23. " for each that the fit has. The list ends with {0}. */
static void add_figures(Writer *writer, const Figure *figures) {
  for (; figures->key != NULL; figures++) {
    double number = figure(writer, figures->key);
    if (isnan(number) || (strcmp(figures->key, "dispersion") == 0 && number == 1)) continue;
    text_add(&writer->words, "%s%s %s.", writer->words.count > 0 ? " " : "", figures->name,
             (figures->is_fixed ? number_fixed_label(number) : number_label(number, 4)).text);
  }
  end_paragraph(writer, "p");
}

static void add_deviance(Writer *writer) {
  Text *words = &writer->words;
  double degrees = figure(writer, "residual_degrees"), null = figure(writer, "null_deviance");
  if (isnan(figure(writer, "deviance"))) return;
  text_add(words, "Deviance %s", number_fixed_label(figure(writer, "deviance")).text);
  if (!isnan(degrees))
    text_add(words, " on %s degree%s of freedom", number_short_label(degrees).text,
             plural(degrees));
  if (!isnan(null)) text_add(words, ", against %s with no terms", number_fixed_label(null).text);
  text_add(words, ".");
}

static void add_likelihood_ratio(Writer *writer) {
  const json_object *test = part(writer, "likelihood_ratio");
  if (test == NULL) return;
  double degrees = json_member_number(test, "degrees");
  Label p_value = number_p_label(json_member_number(test, "p_value"));
  text_add(&writer->words,
           "Likelihood-ratio test against %s: chi-squared %s on %s degree%s of freedom, p %s%s.",
           json_member_text(test, "against"),
           number_label(json_member_number(test, "statistic"), 4).text,
           number_short_label(degrees).text, plural(degrees), p_value.text[0] == '<' ? "" : "= ",
           p_value.text);
  end_paragraph(writer, "p");
}

static void add_goodness(Writer *writer) {
  const char *errors = json_member_text(writer->fit, "errors");
  if (strcmp(errors, "robust") == 0) text_add(&writer->words, "The standard errors are robust.");
  if (strcmp(errors, "clustered") == 0)
    text_add(&writer->words, "The standard errors are clustered by client.");
  end_paragraph(writer, "p");
  add_figures(writer,
              (const Figure[]){{"intercept_deviation", "SD of the sites' intercepts", false},
                               {"residual_deviation", "Residual SD", false},
                               {"icc", "Intraclass correlation", false},
                               {0}});
  add_deviance(writer);
  add_figures(writer, (const Figure[]){
                          {"dispersion", "Dispersion", false}, {"theta", "Theta", false}, {0}});
  add_figures(writer, (const Figure[]){{"log_likelihood", "Log-likelihood", true},
                                       {"aic", "AIC", true},
                                       {"bic", "BIC", true},
                                       {"concordance", "Concordance", false},
                                       {0}});
  add_likelihood_ratio(writer);
}

/* ---- The sites ---- */

static void add_problems(Writer *writer, const json_object *sites, const char *opening) {
  for (size_t i = 0; i < json_count(sites); i++) {
    const char *problem = json_member_text(json_item(sites, i), "problem");
    if (*problem == '\0') continue;
    text_add(&writer->words, "%s %s: %s", opening, json_member_text(json_item(sites, i), "site"),
             problem);
    end_paragraph(writer, "p");
  }
}

static const char *problem_of_term(const json_object *site, size_t place) {
  return json_member_text(json_item(json_object_object_get(site, "coefficients"), place),
                          "problem");
}

/* One sentence for each reason that sites have for lacking the term. There are few reasons. */
static void add_term_problems(Writer *writer, size_t place) {
  enum { NAMED_SITES = 5 };
  const json_object *sites = part(writer, "sites");
  for (const char *told = "", *next;; told = next) {
    next = NULL;
    for (size_t i = 0; i < json_count(sites); i++) {
      const char *own = problem_of_term(json_item(sites, i), place);
      if (strcmp(own, told) > 0 && (next == NULL || strcmp(own, next) < 0)) next = own;
    }
    if (next == NULL) return;
    size_t count = 0;
    for (size_t i = 0; i < json_count(sites); i++)
      if (strcmp(problem_of_term(json_item(sites, i), place), next) == 0 && count++ < NAMED_SITES)
        text_add(&writer->words, "%s%s", count > 1 ? ", " : "No estimate from ",
                 json_member_text(json_item(sites, i), "site"));
    if (count > NAMED_SITES) text_add(&writer->words, " and %zu more", count - NAMED_SITES);
    text_add(&writer->words, ": %s.", next);
    end_paragraph(writer, "p");
  }
}

static void add_across_sites(Writer *writer, size_t place) {
  const json_object *entry = json_item(part(writer, "meta_analysis"), place);
  double share = json_member_number(entry, "i_squared");
  Label remark;
  snprintf(remark.text, sizeof remark.text,
           "Between the sites: I\u00b2 %.20s, \u03c4\u00b2 %.40s, Q %.40s, p %.20s.",
           number_percent_label(share).text,
           number_label(json_member_number(entry, "tau_squared"), 3).text,
           number_label(json_member_number(entry, "q"), 3).text,
           number_p_label(json_member_number(entry, "q_p_value")).text);
  Sheet sheet = fit_sheet_across_sites(writer->fit, place);
  sheet.remark = isnan(share) ? NULL : remark.text;
  add_sheet(writer, NULL, sheet);
  add_term_problems(writer, place);
}

static void add_sites(Writer *writer) {
  const json_object *pooled = part(writer, "meta_analysis");
  if (part(writer, "sites") == NULL) return;
  add_heading(writer, "Each site's own estimate");
  text_add(&writer->words,
           "Each site is fitted alone. The fixed effect pools the sites as if they shared one true "
           "value, and random effects allows that value to vary. The weights shown are those of "
           "random effects.");
  end_paragraph(writer, "p");
  add_problems(writer, part(writer, "sites"), "No estimate from");
  for (size_t i = 0; i < json_count(pooled); i++)
    if (!fit_term_is_intercept(json_item(pooled, i)) || json_count(pooled) == 1)
      add_across_sites(writer, i);
  add_sheet(writer, "Meta-analysis", fit_sheet(writer->fit, FIT_META_ANALYSIS));
}

static void add_further_parts(Writer *writer) {
  add_sheet(writer, "Test of proportional hazards",
            fit_sheet(writer->fit, FIT_PROPORTIONAL_HAZARDS));
  add_sites(writer);
  add_sheet(writer, "Leaving out each site", fit_sheet(writer->fit, FIT_LEAVE_ONE_OUT));
  add_problems(writer, part(writer, "leave_one_out"), "Leaving out");
  add_sheet(writer, NULL, fit_sheet_of_influence(writer->fit));
}

/* ---- The whole ---- */

/* The outcome goes before any such end of the title as " with a random intercept". */
void fit_add_title(const json_object *fit, Text *text) {
  const char *title = json_member_text(fit, "title"), *end = strstr(title, " with ");
  bool is_survival = json_object_object_get(fit, "events") != NULL;
  text_add_bytes(text, title, end != NULL ? (size_t)(end - title) : strlen(title));
  text_add(text, " of %s%s", is_survival ? "the time until " : "",
           json_member_text(fit, "outcome"));
  if (end != NULL) text_add(text, ",%s", end);
}

void fit_draw(json_object *fit, Text *text) {
  Text lines = {0};
  Writer writer = {fit, &lines, .is_page = false};
  fit_add_title(fit, &writer.words);
  end_paragraph(&writer, "h1");
  text_add(&writer.words, "%s", json_member_text(fit, "formula"));
  end_paragraph(&writer, "pre");
  add_rows(&writer);
  add_sheet(&writer, NULL, fit_sheet(fit, FIT_COEFFICIENTS));
  add_gap(&writer);
  add_references(&writer);
  add_goodness(&writer);
  add_further_parts(&writer);
  draw_sentences(&lines, "Note", part(&writer, "notes"));
  draw_sentences(&lines, "Withheld", part(&writer, "withheld"));
  /* Each line began with a newline. */
  text->failed |= lines.failed;
  if (lines.count > 0) text_add(text, "%s", lines.items + 1);
  memory_free(lines.items);
  memory_free(writer.words.items);
}

void fit_add_to_page(const json_object *fit, Text *page) {
  Writer writer = {fit, page, .is_page = true};
  page_add(page, "pre", json_member_text(fit, "formula"));
  add_rows(&writer);
  Sheet effects = fit_sheet_of_effects(fit);
  effects.remark = *json_member_text(fit, "ratio") != '\0'
                       ? "The upright line is at 1, which is no effect. The scale is logarithmic. "
                         "For a number, the ratio is for a rise of one unit."
                       : "The upright line is at 0, which is no effect. For a number, the estimate "
                         "is for a rise of one unit.";
  add_sheet(&writer, "Effects", effects);
  add_references(&writer);
  add_sheet(&writer, "Coefficients", fit_sheet(fit, FIT_COEFFICIENTS));
  add_goodness(&writer);
  add_further_parts(&writer);
  memory_free(writer.words.items);
}
