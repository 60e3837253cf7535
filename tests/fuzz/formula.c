/* The target for formulas. */
#include <stdlib.h>
#include <string.h>

#include "data/formula/design_rows.h"
#include "formats/json.h"
#include "fuzz.h"

/* As a site takes the design that its coordinator has written. */
static void expect_same_when_read(const Design *design) {
  Error error = {0};
  Design again = {0};
  json_object *json = json_object_new_object();
  expect(design_write(design, json, &error) && design_read(&again, json, true, &error) &&
             again.coefficients.count == design->coefficients.count,
         "a design can be read back");
  for (size_t i = 0; i < again.coefficients.count; i++)
    expect(strcmp(again.coefficients.items[i].name, design->coefficients.items[i].name) == 0,
           "it has the same coefficients");
  design_destroy(&again);
  json_object_put(json);
}

static bool fill_matrix(const DesignRows *rows, Error *error) {
  double *numbers = memory_allocate(rows->used_count, sizeof *numbers, error);
  for (size_t i = 0; numbers != NULL && i < rows->design->coefficients.count; i++)
    design_rows_fill(rows, &rows->design->coefficients.items[i], rows->used, rows->used_count,
                     numbers);
  memory_free(numbers);
  return numbers != NULL;
}

/* A choice of outcome, a formula, and a reference level. It goes as far as the model matrix. */
bool fuzz_formula(Input input) {
  OutcomeKind kind = (OutcomeKind)next_choice(&input, OUTCOME_NONE + 1);
  Input typed = next_part(&input);
  char *formula = strndup(typed.bytes, typed.length),
       *reference = strndup(input.bytes, input.length);
  DataOptions data = {.paths = {(const char *[]){"clinic.csv"}, 1},
                      .client_columns = {(const char *[]){"site"}, 1}};
  Design design = {0};
  Frame frame = {0};
  DesignRows rows = {0};
  Dataset *dataset = NULL;
  Error error = {0};
  bool ok =
      design_start(&design, "formula", formula, NULL, kind, &error) &&
      (dataset = design_read_frame(&design, &data, &frame, &error)) != NULL &&
      design_rows_select(&rows, &design, &frame, dataset, &error) && rows.used_count > 0 &&
      design_rows_describe(&rows, &design, &error) &&
      design_finish(&design, (Names){(const char *[]){reference}, *reference != '\0'}, &error) &&
      design_rows_encode(&rows, &error) && fill_matrix(&rows, &error);
  if (ok) expect_same_when_read(&design);
  expect(ok || *error.message != '\0' || rows.used_count == 0, "a failure is named");
  error_render(&error, fuzz_error.message, sizeof fuzz_error.message);
  design_rows_destroy(&rows);
  design_destroy(&design);
  frame_destroy(&frame);
  dataset_destroy(dataset);
  free(formula);
  free(reference);
  return ok;
}
