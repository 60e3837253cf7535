#include "render/answer_text.h"

#include <math.h>
#include <stdio.h>

#include "data/cells/unicode.h"
#include "render/terminal.h"
#include "types/shape.h"

static Label show(json_object *number) {
  Label label = {"-"};
  if (json_object_is_type(number, json_type_int))
    snprintf(label.text, sizeof label.text, "%s", json_object_get_string(number));
  else if (number != NULL && !isnan(json_object_get_double(number)))
    snprintf(label.text, sizeof label.text, "%.10g", json_object_get_double(number));
  return label;
}

static void draw_list(json_object *list, Text *text) {
  double most = 1;
  for (size_t i = 0; i < json_count(list); i++)
    most = fmax(most, json_object_get_double(json_object_object_get(json_item(list, i), "count")));
  for (size_t i = 0; i < json_count(list); i++) {
    json_object *entry = json_item(list, i), *count = json_object_object_get(entry, "count");
    draw_name(text, json_member_text(entry, "key"));
    text_add(text, " %14s ",
             show(count != NULL ? count : json_object_object_get(entry, "value")).text);
    if (count != NULL) draw_share(text, json_object_get_double(count) / most);
  }
}

void answers_draw(json_object *answers, bool grouped, Text *text) {
  for (struct lh_entry *entry = lh_table_head(json_object_get_object(answers)); entry != NULL;
       entry = lh_entry_next(entry)) {
    const char *group = *(const char *)lh_entry_k(entry) != '\0' ? lh_entry_k(entry) : "(missing)";
    json_object *answer = lh_entry_v(entry);
    if (json_object_is_type(answer, json_type_array)) {
      if (grouped) text_add(text, "\n\n");
      if (grouped) unicode_show(text, group, NAME_WIDTH);
      draw_list(answer, text);
    } else {
      if (grouped) draw_name(text, group);
      text_add(text, grouped ? " %14s" : ": %s", show(answer).text);
    }
  }
}
