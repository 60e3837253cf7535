/* The compact form of IR, such as (x -> (let y=f(x) in <y,y>)). */
#ifndef HANSA_IR_PRINT_H
#define HANSA_IR_PRINT_H

#include "base/text.h"
#include "ir/node.h"

/* Variables with no name are numbered v0, v1 and so on. */
void node_print(const Node *node, Text *text);

#endif
