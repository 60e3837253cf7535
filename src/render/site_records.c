#include "render/site_records.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "data/cells/number.h"
#include "data/cells/unicode.h"
#include "render/page.h"
#include "site/records/requests.h"

enum { LABEL_WIDTH = 14 };

static bool has(const json_object *object, const char *key) {
  return json_object_object_get(object, key) != NULL;
}

/* Empties the words. */
static void add_row(Document *document, const char *label, Text *words) {
  const char *all = words->items != NULL ? words->items : "";
  Text shown = {0};
  unicode_show(&shown, all, SIZE_MAX);
  if (document->is_page) {
    text_add(&document->text, "<tr><th>");
    page_add_text(&document->text, label);
    text_add(&document->text, "</th>");
    page_add(&document->text, "td", shown.items != NULL ? shown.items : "");
  } else {
    size_t width = unicode_show(&document->text, label, SIZE_MAX);
    text_add(&document->text, "%*s%s\n", width + 2 < LABEL_WIDTH ? LABEL_WIDTH - (int)width : 2, "",
             shown.items != NULL ? shown.items : "");
  }
  document->text.failed |= words->failed || shown.failed;
  memory_free(shown.items);
  memory_free(words->items);
  *words = (Text){0};
}

static void add_sentence(Document *document, const char *label, const char *format, ...)
    PRINTF_LIKE(3, 4);
static void add_sentence(Document *document, const char *label, const char *format, ...) {
  Text words = {0};
  va_list arguments;
  va_start(arguments, format);
  text_add_list(&words, format, arguments);
  va_end(arguments);
  add_row(document, label, &words);
}

/* An item is text, or has a name. */
static void add_list(Text *words, const json_object *list, const char *empty) {
  if (json_count(list) == 0) text_add(words, "%s", empty);
  for (size_t i = 0; i < json_count(list); i++) {
    json_object *item = json_item(list, i);
    text_add(words, "%s'%s'", i > 0 ? ", " : "",
             json_object_is_type(item, json_type_string) ? json_object_get_string(item)
                                                         : json_member_text(item, "name"));
  }
}

/* Arrays and texts have no columns to name, and a job reads them whole. */
static const char *for_no_columns(const json_object *object) {
  return json_member_flag(object, "takes_new_columns") ? "all the data that the site offers"
                                                       : "none";
}

static void add_list_row(Document *document, const char *label, const json_object *object,
                         const char *key) {
  Text words = {0};
  add_list(&words, json_object_object_get(object, key), for_no_columns(object));
  add_row(document, label, &words);
}

static void open_table(Document *document) {
  if (document->is_page) text_add(&document->text, "<table class=\"facts\">\n");
}

static void close_table(Document *document) {
  if (document->is_page) text_add(&document->text, "</table>\n");
}

/* ---- The status ---- */

static void add_connection(const json_object *status, Document *document) {
  const char *hub = json_member_text(status, "hub"), *problem = json_member_text(status, "problem");
  if (json_member_flag(status, "connected"))
    add_sentence(document, "Connection", "connected to the hub at %s", hub);
  else if (!json_member_flag(status, "running"))
    add_sentence(document, "Connection", "none, as the site is not running%s%s",
                 problem[0] != '\0' ? ". When it last ran: " : "", problem);
  else if (hub[0] != '\0')
    add_sentence(document, "Connection", "none: %s", problem);
  else
    add_sentence(document, "Connection", "it listens for coordinators, and has joined no hub");
  if (has(status, "certificate_expires"))
    add_sentence(document, "Certificate", "good until %s, and renewed while the site is connected",
                 json_member_text(status, "certificate_expires"));
  if (!has(status, "roster")) return;
  Text words = {0};
  json_object *roster = json_object_object_get(status, "roster");
  text_add(&words, "%zu site%s: ", json_count(roster), json_count(roster) == 1 ? "" : "s");
  add_list(&words, roster, "");
  if (json_member_number(status, "invited") > 0)
    text_add(&words, ", and %.0f more invited", json_member_number(status, "invited"));
  add_row(document, "Roster", &words);
  add_sentence(document, "Roster code", "%s, %s", json_member_text(status, "roster_code"),
               json_member_flag(status, "confirmed") ? "confirmed"
                                                     : "NOT CONFIRMED, so no masked sum is given");
}

static void add_rules(Text *words, const json_object *status) {
  double least = json_member_number(status, "min_rows");
  if (least > 0)
    text_add(words,
             "Nothing leaves that rests on fewer than %.0f rows, unless noise protects each.",
             least);
  else
    text_add(words, "The site trusts its coordinator, which can read its rows.");
  if (json_member_flag(status, "requires_masks")) text_add(words, " Only masked sums leave.");
  if (json_member_flag(status, "approves_each")) text_add(words, " Each job needs approval.");
  size_t allowed = json_count(json_object_object_get(status, "allowed"));
  if (allowed > 0)
    text_add(words, " --allow lists %zu digest%s.", allowed, allowed == 1 ? "" : "s");
}

void site_status_draw(const json_object *status, Document *document) {
  Text words = {0};
  double spent = json_member_number(status, "epsilon_spent");
  open_table(document);
  add_sentence(document, "Site", "%s", json_member_text(status, "site"));
  add_connection(status, document);
  text_add(&words, "%.0f rows, from ", json_member_number(status, "rows"));
  add_list(&words, json_object_object_get(status, "data"), "");
  add_row(document, "Data", &words);
  add_list_row(document, "Offered", status, "offered");
  add_list_row(document, "Kept back", status, "kept");
  add_list_row(document, "Filters", status, "offered_filters");
  add_rules(&words, status);
  add_row(document, "Rules", &words);
  if (has(status, "max_epsilon"))
    add_sentence(
        document, "Budget", "epsilon %.4g is left of %.10g, and %.4g is spent, at a delta of %g",
        json_member_number(status, "epsilon_left"), json_member_number(status, "max_epsilon"),
        spent, json_member_number(status, "delta"));
  else if (spent != 0)
    add_sentence(document, "Budget", "none is set; private jobs have spent epsilon %.4g", spent);
  else
    add_sentence(document, "Budget", "none is set");
  add_sentence(document, "Requests", "%.0f waiting", json_member_number(status, "waiting"));
  close_table(document);
}

/* ---- Requests ---- */

/* Each line is marked, so that none can pass for one of ours. */
static void add_code(Document *document, const char *title, const char *name, const char *code) {
  Text heading = {0}, lines = {0};
  text_add(&heading, "%s", title);
  unicode_show(&heading, name, SIZE_MAX);
  for (const char *at = code; *at != '\0'; at += *at == '\n') {
    Text line = {0};
    for (; *at != '\0' && *at != '\n'; at++)
      text_add_bytes(&line, *at == '\t' ? "  " : at, *at == '\t' ? 2 : 1);
    text_add(&lines, "%s", document->is_page ? "" : "  | ");
    unicode_show(&lines, line.items != NULL ? line.items : "", SIZE_MAX);
    text_add(&lines, "\n");
    lines.failed |= line.failed;
    memory_free(line.items);
  }
  const char *all = lines.items != NULL ? lines.items : "";
  if (heading.failed || lines.failed) {
    document->text.failed = true;
  } else if (document->is_page) {
    text_add(&document->text, "<details>");
    page_add(&document->text, "summary", heading.items);
    page_add(&document->text, "pre", all);
    text_add(&document->text, "</details>\n");
  } else {
    text_add(&document->text, "%s\n%s", heading.items, all);
  }
  memory_free(heading.items);
  memory_free(lines.items);
}

static void add_code_rows(const json_object *request, bool is_whole, Document *document) {
  Text words = {0};
  json_object *parts = json_object_object_get(request, "parts");
  for (struct lh_entry *each = json_first_member(parts); each != NULL; each = each->next)
    text_add(&words, "--%s '%s', ", (const char *)each->k, json_member_text(parts, each->k));
  if (has(request, "sources"))
    text_add(&words, "shown below. The site will run only what it builds from this text.");
  if (has(request, "stages"))
    text_add(&words,
             "compiled, since a part has no source that the site could build. It is just "
             "what would run%s",
             is_whole ? ", and is shown below."
                      : "; give this request's id to `site requests` to see it.");
  if (words.items != NULL) add_row(document, "Code", &words);
}

void site_request_draw(const json_object *request, bool is_whole, Document *document) {
  const char *job = json_member_text(request, "job");
  open_table(document);
  add_sentence(document, "Request", "%.*s, %s, from %s", REQUEST_ID_LENGTH, job,
               has(request, "decision") ? json_member_text(request, "decision")
                                        : "within the rules",
               json_member_text(request, "time"));
  if (has(request, "asks")) {
    add_sentence(document, "Who", "%s", json_member_text(request, "who"));
    add_sentence(document, "Asks", "%s", json_member_text(request, "asks"));
    add_list_row(document, "Columns", request, "columns");
    add_sentence(document, "Rows", "%s", json_member_text(request, "rows"));
    add_sentence(document, "Would leave", "%s", json_member_text(request, "leaves"));
    if (has(request, "reason"))
      add_sentence(document, "Held because", "%s", json_member_text(request, "reason"));
    add_sentence(document, "Flags", "%s %s", json_member_text(request, "command"),
                 json_member_text(request, "flags"));
  }
  add_sentence(document, "Digest", "%s", job);
  add_code_rows(request, is_whole, document);
  close_table(document);
  json_object *sources = json_object_object_get(request, "sources"),
              *stages = json_object_object_get(request, "stages");
  for (struct lh_entry *each = json_first_member(sources); each != NULL; each = each->next)
    add_code(document, "The file ", each->k, json_member_text(sources, each->k));
  for (size_t i = 0; is_whole && i < json_count(stages); i++)
    add_code(document, "Stage ", number_spell((double)i + 1).text,
             json_object_get_string(json_item(stages, i)));
}

/* ---- The log ---- */

static void end_sums(LeftSums *sums, Document *document) {
  if (sums->count == 0) return;
  Text words = {0};
  text_add(&words, "LEFT for job %s: %zu answer%s with %.0f numbers in %.0f bytes, %s", sums->job,
           sums->count, sums->count == 1 ? "" : "s", sums->numbers, sums->bytes,
           sums->masked_count == sums->count ? "masked"
           : sums->masked_count > 0          ? "some masked"
                                             : "not masked");
  if (strcmp(sums->until, sums->time) != 0) text_add(&words, ", until %s", sums->until);
  if (sums->epsilon != 0) text_add(&words, ". The epsilon spent in all is now %.4g", sums->epsilon);
  text_add(&words, ".");
  add_row(document, sums->time, &words);
  *sums = (LeftSums){0};
}

static void note_sums(const json_object *entry, LeftSums *sums, Document *document) {
  char job[sizeof sums->job];
  snprintf(job, sizeof job, "%.*s", REQUEST_ID_LENGTH, json_member_text(entry, "job"));
  if (strcmp(job, sums->job) != 0) end_sums(sums, document);
  snprintf(sums->until, sizeof sums->until, "%s", json_member_text(entry, "time"));
  if (sums->count++ == 0) memcpy(sums->time, sums->until, sizeof sums->time);
  memcpy(sums->job, job, sizeof job);
  sums->masked_count += json_member_flag(entry, "masked");
  sums->numbers += fmax(json_member_number(entry, "numbers"), 0);
  sums->bytes += fmax(json_member_number(entry, "bytes"), 0);
  if (json_object_object_get_ex(entry, "epsilon_spent", NULL))
    sums->epsilon = fmin(json_member_number(entry, "epsilon_spent"), INFINITY);
}

static void add_request(Text *words, const json_object *entry) {
  const char *verdict = json_member_text(entry, "verdict");
  for (const char *at = verdict; *at != '\0'; at++) text_add(words, "%c", toupper(*at));
  if (has(entry, "job"))
    text_add(words, " job %.*s", REQUEST_ID_LENGTH, json_member_text(entry, "job"));
  text_add(words, " from %s", json_member_text(entry, "who"));
  if (has(entry, "asks")) {
    text_add(words, ": %s, on %s. Columns: ", json_member_text(entry, "asks"),
             json_member_text(entry, "rows"));
    add_list(words, json_object_object_get(entry, "columns"), for_no_columns(entry));
  } else if (has(entry, "flags")) {
    text_add(words, ": %s %s", json_member_text(entry, "command"),
             json_member_text(entry, "flags"));
  }
  if (has(entry, "reason")) text_add(words, ". Reason: %s", json_member_text(entry, "reason"));
  text_add(words, ".");
}

static void add_event(Text *words, const json_object *entry) {
  const char *event = json_member_text(entry, "event"), *job = json_member_text(entry, "job"),
             *user = json_member_text(entry, "user");
  if (strcmp(event, "request") == 0) {
    add_request(words, entry);
  } else if (strcmp(event, "release") == 0) {
    text_add(words, "LEFT for job %.*s: the names and kinds of the columns.", REQUEST_ID_LENGTH,
             job);
  } else if (strcmp(event, "decision") == 0) {
    text_add(words, "The owner, as '%s', has %s job %.*s.", user,
             json_member_text(entry, "decision"), REQUEST_ID_LENGTH, job);
  } else if (strcmp(event, "confirm") == 0) {
    text_add(words, "The owner, as '%s', has confirmed the roster %s of ", user,
             json_member_text(entry, "roster_code"));
    add_list(words, json_object_object_get(entry, "roster"), "");
    text_add(words, ".");
  } else if (strcmp(event, "join") == 0) {
    text_add(words, "The site has joined the hub at %s.", json_member_text(entry, "hub"));
  } else {
    text_add(words, "%s with %.0f rows. It offers ",
             strcmp(event, "start") == 0 ? "The site has started"
                                         : "The site has read its changed data,",
             json_member_number(entry, "rows"));
    add_list(words, json_object_object_get(entry, "offered"), "no named column");
    text_add(words, ". ");
    add_rules(words, entry);
    json_object *outdated = json_object_object_get(entry, "outdated");
    for (size_t i = 0; i < json_count(outdated); i++)
      text_add(words, " Job %.*s would take a new column, so it needs approval again.",
               REQUEST_ID_LENGTH, json_object_get_string(json_item(outdated, i)));
  }
}

void site_entry_draw(const json_object *entry, LeftSums *sums, Document *document) {
  if (strcmp(json_member_text(entry, "what"), "sums") == 0) {
    note_sums(entry, sums, document);
    return;
  }
  end_sums(sums, document);
  if (entry == NULL) return;
  Text words = {0};
  add_event(&words, entry);
  add_row(document, json_member_text(entry, "time"), &words);
}
