/* The compact form of IR, such as (x -> (let y=f(x) in <y,y>)). */
#ifndef HANSA_IR_PRINT_H
#define HANSA_IR_PRINT_H

#include "base/text.h"
#include "ir/node.h"

/* Variables with no name are numbered v0, v1 and so on. */
void node_print(const Node *node, Text *text);

/* How a notation spells all but integers. With `single`, a number needs only float32's digits. */
typedef struct {
  const char *truths[2];
  void (*print_string)(Text *text, String string);
  void (*print_real)(Text *text, double number, bool single);
  void (*print_complex)(Text *text, const double parts[2], bool single);
} ElementStyle;

void element_print(Text *text, const Value *tensor, size_t index, const ElementStyle *style);

#endif
