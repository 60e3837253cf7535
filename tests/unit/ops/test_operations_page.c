/* docs/operations.md is written from the table of rows. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "ops/table.h"

#define PAGE HANSA_SOURCE_ROOT "/docs/operations.md"
#define COMMAND "HANSA_UPDATE=1 build/hansa_tests --filter 'operations_page/*'"

static const char introduction[] =
    "# Operations\n"
    "\n"
    "Each operation is a function in [the language](language.md), and its parameters' names are\n"
    "its keywords. This page is generated from the table of operations, by\n"
    "`" COMMAND "`.\n"
    "\n"
    "- A parameter in *italics* may be left out.\n"
    "- A parameter marked † is known when compiling: a number, a list of numbers, a bool or a\n"
    "  dtype. Negative axes count from the end.\n"
    "- Of a `like`, only the sizes and the dtype are read.\n"
    "- Dtypes never change by themselves. A bare number takes the dtype of what it meets.\n"
    "- `grad` crosses every operation marked \"yes\". It treats the other tensor operations as\n"
    "  constants.\n";

typedef enum { FEDERATED, LOCAL, ELEMENTWISE, TENSOR, INTERNAL, SECTION_COUNT } Section;

static const char *const headings[SECTION_COUNT] = {
    "Federated operations\n",
    "Sequences, control and gradients\n\n"
    "`grad` crosses `if_else`, `stack`, `unstack`, the `sequence_` operations and itself. A loop\n"
    "saves each step's carry, and a `matmul` of the carry that is only a few times as large. It\n"
    "computes the rest of the step again on the way back. A sequence inside\n"
    "a carry is saved with `stack`, so its elements need one shape. It is an error if a gradient\n"
    "must cross `while_loop` or an external function.\n",
    "Elementwise operations\n\nThese broadcast as NumPy does, and map over structs leaf by leaf.\n",
    "Other tensor operations\n",
    "Internal operations\n\nThese appear in compiled programs. The language does not offer them.\n",
};

static Section section_of(const Op *op) {
  if (op->internal) return INTERNAL;
  if (op->kind == OP_TENSOR) return op->element != ELEMENT_NONE ? ELEMENTWISE : TENSOR;
  return strncmp(op->name, "federated_", strlen("federated_")) == 0 ? FEDERATED : LOCAL;
}

static void add_row(Text *text, const Op *op, bool with_gradient) {
  text_add(text, "| `%s` | ", op->name);
  for (size_t i = 0; i < op_parameter_count(op); i++) {
    const Parameter *parameter = &op->parameters[i];
    const char *mark = parameter->optional ? "*" : "";
    bool fixed = parameter->kind == PARAMETER_INTEGERS || parameter->kind == PARAMETER_DTYPE;
    text_add(text, "%s%s%s%s%s", i > 0 ? ", " : "", mark, parameter->name, mark, fixed ? "†" : "");
  }
  text_add(text, " | ");
  for (const char *letter = op->summary; *letter != '\0'; letter++)
    text_add(text, "%s%c", strchr("*|<", *letter) != NULL ? "\\" : "", *letter);
  text_add(text, " |%s\n", !with_gradient ? "" : op->gradient != NULL ? " yes |" : " |");
}

static char *page_text(Error *error) {
  Text text = {0};
  text_add(&text, "%s", introduction);
  for (Section section = 0; section < SECTION_COUNT; section++) {
    bool with_gradient = section == ELEMENTWISE || section == TENSOR;
    text_add(&text, "\n## %s\n| Operation | Parameters | Summary |%s\n|---|---|---|%s\n",
             headings[section], with_gradient ? " Gradient |" : "", with_gradient ? "---|" : "");
    for (size_t i = 0; i < op_count(); i++)
      if (section_of(op_at(i)) == section) add_row(&text, op_at(i), with_gradient);
  }
  return text_finish(&text, error);
}

Test(operations_page, is_current) {
  Error error = {0};
  char *wanted = page_text(&error);
  cr_assert(wanted != NULL, "%s", error.message);
  if (getenv("HANSA_UPDATE") != NULL)
    cr_assert(file_replace(PAGE, wanted, strlen(wanted), &error), "%s", error.message);
  size_t length;
  char *found = file_read(PAGE, 1 << 20, &length, &error);
  cr_assert(found != NULL && strcmp(found, wanted) == 0, "the page is out of date; run %s",
            COMMAND);
  memory_free(found);
  memory_free(wanted);
}
