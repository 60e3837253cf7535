#include <stdio.h>

#include "kernels/softmax.h"
#include "trial.h"

enum { MOST_ROWS = 40, MOST_CLASSES = 70 };
typedef enum { SOFTMAX, LOSS, GRADIENT } Kind;

typedef struct {
  Logits shape;
  Kind kind;
  int32_t labels[MOST_ROWS];
} Subject;

static void run(const Trial *trial, DType dtype, void *out, const void *const *operands) {
  const Subject *subject = trial->subject;
  Logits shape = {dtype, subject->shape.rows, subject->shape.classes};
  if (subject->kind == SOFTMAX) softmax_run(&shape, out, operands[0]);
  if (subject->kind == SOFTMAX) return;
  /* For odd numbers of rows, the other result is asked for too. */
  double other[MOST_ROWS * MOST_CLASSES];
  void *unchecked = shape.rows % 2 == 1 ? other : NULL;
  bool is_loss = subject->kind == LOSS;
  cross_entropy_run(&shape, &(CrossEntropy){is_loss ? out : unchecked, is_loss ? unchecked : out,
                                            operands[0], operands[1], subject->labels});
}

static void plain_row(const Subject *subject, const Trial *trial, size_t row) {
  size_t classes = subject->shape.classes, label = (size_t)subject->labels[row];
  const double *logits = trial->operands[0] + row * classes;
  double peak = -INFINITY, total = 0;
  for (size_t i = 0; i < classes; i++) peak = fmax(peak, logits[i]);
  for (size_t i = 0; i < classes; i++) total += exp(logits[i] - peak);
  if (subject->kind == LOSS) trial->expected[row] = log(total) + (peak - logits[label]);
  for (size_t i = 0; subject->kind != LOSS && i < classes; i++) {
    double chance = exp(logits[i] - peak) / total;
    trial->expected[row * classes + i] =
        subject->kind == SOFTMAX ? chance : (chance - (i == label)) * trial->operands[1][row];
  }
}

static void check(Subject subject) {
  size_t rows = subject.shape.rows, classes = subject.shape.classes;
  Trial trial = {.subject = &subject,
                 .run = run,
                 .counts = {rows * classes, rows},
                 .out_count = subject.kind == LOSS ? rows : rows * classes,
                 .absolute = 4,
                 .relative = 4};
  snprintf(trial.label, sizeof trial.label, "kind %d, %zu x %zu", subject.kind, rows, classes);
  trial_start(&trial);
  static const double spreads[] = {1, 8, 64, 0x1p100}, odd[] = {NAN, INFINITY, -INFINITY};
  for (size_t row = 0; row < rows; row++) {
    double *logits = trial.operands[0] + row * classes, spread = spreads[pick(COUNT_OF(spreads))];
    for (size_t i = 0; i < classes; i++) logits[i] *= spread;
    if (pick(5) == 0) logits[pick(classes)] = odd[pick(COUNT_OF(odd))];
    subject.labels[row] = (int32_t)pick(classes);
    plain_row(&subject, &trial, row);
  }
  trial_check(&trial);
}

Test(kernels, softmax_and_cross_entropy_at_every_width) {
  for (size_t classes = 1; classes <= MOST_CLASSES; classes++)
    for (int round = 0; round < 9; round++)
      check((Subject){.shape = {.rows = pick(MOST_ROWS), .classes = classes}, .kind = round % 3});
}

Test(kernels, cross_entropy_refuses_a_label_that_is_no_class) {
  Logits shape = {DTYPE_FLOAT32, 1, 3};
  float logits[3] = {0}, out[3];
  for (int32_t label = -1; label <= 3; label++)
    cr_assert_eq(cross_entropy_run(&shape, &(CrossEntropy){out, NULL, logits, NULL, &label}),
                 label >= 0 && label < 3);
}
