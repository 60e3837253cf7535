#include "runs/report_model.h"

#include <math.h>
#include <stdio.h>

#include "render/metric_text.h"
#include "render/page.h"
#include "runs/assessment.h"

enum { UPRIGHT_COLUMNS = 6 };

static Label percent(double share) { return metric_display("accuracy", share); }

static Label number(double value) { return metric_display("", value); }

static bool has_two_classes(const Assessment *assessment) {
  return assessment->kind == ASSESSED_CLASSES && assessment->total_count == 2;
}

static void add_scope(Text *page, const Assessment *assessment, size_t test_count) {
  text_add(page, "<h2>How good is the model?</h2>\n<p>These figures are for the final model, on ");
  if (assessment->row_count < test_count)
    text_add(page, "an even sample of %zu of ", assessment->row_count);
  text_add(page, "the %zu test rows, which it was not trained on.", test_count);
  if (assessment->count < assessment->total_count)
    text_add(page,
             assessment->kind == ASSESSED_CLASSES
                 ? " The tables name the %zu most common of the %zu classes."
                 : " They cover the first %zu of the %zu labels.",
             assessment->count, assessment->total_count);
  text_add(page, "</p>\n");
}

/* ---- Classes and flags ---- */

static void add_majority_baseline(Text *page, const Assessment *assessment) {
  text_add(page, "<h3>Accuracy against the majority-class baseline</h3>\n<p>Accuracy is the share "
                 "of answers that are right, and a useful model beats always answering ");
  if (assessment->commonest != NULL) {
    page_add_quoted(page, assessment->commonest);
    text_add(page, ", the most common class in training.");
  } else {
    text_add(page, "what is most common for each label in training.");
  }
  if (assessment->accuracy <= assessment->baseline_accuracy)
    text_add(page, " <strong>This model does not beat it.</strong>");
  text_add(page, "</p>\n<table id=\"baseline\">\n");
  Axis axis = axis_from_zero("accuracy", 0, 1);
  page_add_bar(page, "the model", assessment->accuracy, axis,
               (const char *[]){percent(assessment->accuracy).text, NULL});
  page_add_bar(page, "majority-class baseline", assessment->baseline_accuracy, axis,
               (const char *[]){percent(assessment->baseline_accuracy).text, NULL});
  page_add_scale(page, axis);
  text_add(page, "</table>\n");
}

static void add_precision_and_recall(Text *page, const Assessment *assessment) {
  bool are_classes = assessment->kind == ASSESSED_CLASSES;
  const char *noun = are_classes ? "class" : "label";
  text_add(page,
           "<h3>Precision and recall</h3>\n<p>Precision is how often the model is right when it "
           "gives a %s, and recall (or sensitivity) is how many of the rows that truly have it are "
           "found.",
           noun);
  if (assessment->has_chances)
    text_add(page, " The AUC is the chance that a row that has it is ranked above one that does "
                   "not, so 0.5 is guessing and 1 is perfect.");
  text_add(page,
           "</p>\n<table id=\"outcomes\" class=\"numbers\"><tr><th>%s</th><th>test rows</th>"
           "<th>precision</th><th>recall</th>%s</tr>\n",
           noun, assessment->has_chances ? "<th>AUC</th>" : "");
  double auc_sum = 0, auc_count = 0;
  bool has_dash = false;
  for (const Outcome *at = assessment->outcomes; at < assessment->outcomes + assessment->count;
       at++) {
    text_add(page, "<tr>");
    page_add(page, "td", at->name);
    text_add(page, "<td>%zu</td><td>%s</td><td>%s</td>", at->row_count, percent(at->precision).text,
             percent(at->recall).text);
    if (assessment->has_chances) text_add(page, "<td>%s</td>", metric_decimal(at->auc).text);
    text_add(page, "</tr>\n");
    has_dash |= isnan(at->precision) || isnan(at->recall);
    if (isfinite(at->auc)) auc_sum += at->auc, auc_count++;
  }
  if (are_classes && assessment->total_count > 2) {
    text_add(page,
             "<tr class=\"total\"><td>mean over all classes</td><td></td><td>%s</td><td>%s</td>",
             percent(assessment->mean_precision).text, percent(assessment->mean_recall).text);
    if (assessment->has_chances && assessment->count == assessment->total_count)
      text_add(page, "<td>%s</td>", metric_decimal(auc_count > 0 ? auc_sum / auc_count : NAN).text);
    text_add(page, "</tr>\n");
  }
  text_add(page, "</table>\n%s",
           has_dash ? "<p>A dash stands where there are no rows to judge by, as for the precision "
                      "of an answer that the model never gave.</p>\n"
                    : "");
}

static const char *class_heading(const Assessment *assessment, size_t index) {
  return index < assessment->count ? assessment->outcomes[index].name : "(any other)";
}

static void add_confusion_row(Text *page, const Assessment *assessment, size_t truth, size_t side) {
  const size_t *counts = assessment->confusion[truth];
  size_t total = 0;
  for (size_t i = 0; i < side; i++) total += counts[i];
  text_add(page, "<tr>");
  page_add(page, "th", class_heading(assessment, truth));
  for (size_t i = 0; i < side; i++) {
    const char *colour = i != truth              ? "200,80,63"
                         : i < assessment->count ? "47,111,179"
                                                 : "127,135,144";
    if (counts[i] == 0)
      text_add(page, "<td class=\"none\">0</td>");
    else
      text_add(page, "<td style=\"background:rgba(%s,%.2f)\">%zu</td>", colour,
               0.05 + 0.5 * (double)counts[i] / (double)total, counts[i]);
  }
  text_add(page, "</tr>\n");
}

static void add_confusion(Text *page, const Assessment *assessment) {
  size_t side = assessment->count;
  for (size_t i = 0; i <= assessment->count; i++)
    if (assessment->confusion[i][assessment->count] + assessment->confusion[assessment->count][i] >
        0)
      side = assessment->count + 1;
  text_add(
      page,
      "<h3>Confusion matrix</h3>\n<p>Each cell counts the test rows of one true class that got "
      "one prediction, so the blue diagonal is right answers and the red cells are mistakes.%s"
      "</p>\n<div class=\"wide\"><table id=\"confusion\" class=\"matrix%s\">"
      "<tr><td></td><th colspan=\"%zu\">predicted class</th></tr>\n"
      "<tr class=\"names\"><th>true class</th>",
      side > assessment->count ? " The grey corner holds both." : "",
      side > UPRIGHT_COLUMNS ? " large" : "", side);
  for (size_t i = 0; i < side; i++) {
    text_add(page, "<th>");
    page_add(page, "span", class_heading(assessment, i));
    text_add(page, "</th>");
  }
  text_add(page, "</tr>\n");
  for (size_t i = 0; i < side; i++) add_confusion_row(page, assessment, i, side);
  text_add(page, "</table></div>\n");
}

/* Of two classes, one's curves would mirror the other's. */
static size_t gather_curves(const Assessment *assessment, bool wants_roc, Curve *curves) {
  size_t count = 0, most = has_two_classes(assessment) ? 1 : PAGE_COLOURS;
  for (size_t i = most == 1 ? assessment->case_class : 0; i < assessment->count && count < most;
       i++)
    curves[count++] = wants_roc ? assessment->outcomes[i].roc : assessment->outcomes[i].calibration;
  return count;
}

static void add_roc(Text *page, const Assessment *assessment) {
  Curve curves[PAGE_COLOURS];
  size_t count = gather_curves(assessment, true, curves);
  char title[60] = "ROC curves";
  if (count == 1)
    snprintf(title, sizeof title, "ROC curve, with an AUC of %.20s",
             metric_decimal(assessment->outcomes[assessment->case_class].auc).text);
  Axis shares = axis_from_zero("accuracy", 0, 1);
  page_add_chart(page,
                 &(Chart){title,
                          "As the threshold falls, more true cases are found and more false alarms "
                          "are raised; nearer the top left is better, and the dashes are guessing.",
                          "false alarms (1 \u2212 specificity)", "cases found (sensitivity)",
                          shares, shares, .has_diagonal = true},
                 curves, count);
}

static void add_calibration(Text *page, const Assessment *assessment) {
  Curve curves[PAGE_COLOURS] = {assessment->confidence};
  bool is_of_likeliest = assessment->kind == ASSESSED_CLASSES && !has_two_classes(assessment);
  size_t count = is_of_likeliest ? 1 : gather_curves(assessment, false, curves);
  Extent extent = curves_extent(curves, count);
  /* A rare outcome's points would all lie in one corner. */
  Axis shares = axis_covering("accuracy", 0, fmax(extent.right, extent.high));
  page_add_chart(page,
                 &(Chart){"Calibration",
                          "Each point is a group of rows with similar predictions; on the dashes, "
                          "a predicted probability comes true as often as it should.",
                          is_of_likeliest ? "probability given to the likeliest class"
                                          : "predicted probability",
                          is_of_likeliest ? "how often that was right" : "how often it was true",
                          shares, shares, .has_diagonal = true, .marks_points = true},
                 curves, count);
}

static void add_probabilities(Text *page, const Assessment *assessment) {
  text_add(page, "<h3>Can the probabilities be trusted?</h3>\n");
  if (!assessment->has_chances) {
    text_add(page, "<p>This task gives none, so it has no ROC curve or calibration.</p>\n");
    return;
  }
  if (has_two_classes(assessment)) {
    text_add(page, "<p>A case here is a row of the class ");
    page_add_quoted(page, assessment->outcomes[assessment->case_class].name);
    text_add(page, ".%s</p>\n",
             isnan(assessment->outcomes[1].auc)
                 ? " A ROC curve needs test rows of both classes, and these lack one."
                 : "");
  } else if (assessment->kind == ASSESSED_CLASSES) {
    text_add(page, "<p>Each ROC curve sets one class against all the others%s.</p>\n",
             assessment->count > PAGE_COLOURS ? ", for the ten most common" : "");
  } else if (assessment->count > PAGE_COLOURS) {
    text_add(page, "<p>The curves are for the first ten labels.</p>\n");
  }
  add_roc(page, assessment);
  add_calibration(page, assessment);
}

/* ---- Numbers ---- */

static void add_errors(Text *page, const Outcome *outcome) {
  text_add(page, "<h3>Error against the baseline, for ");
  page_add_quoted(page, outcome->name);
  text_add(page,
           "</h3>\n<p>A useful model errs less than always predicting the training mean of %s.%s"
           "</p>\n<table class=\"errors\">\n",
           number(outcome->mean).text,
           outcome->rmse < outcome->baseline_rmse ? "" : " <strong>This model does not.</strong>");
  const char *names[] = {"RMSE of the model", "RMSE of the baseline", "MAE of the model",
                         "MAE of the baseline"};
  double errors[] = {outcome->rmse, outcome->baseline_rmse, outcome->mae, outcome->baseline_mae};
  Axis axis = axis_from_zero("rmse", 0, fmax(outcome->rmse, outcome->baseline_rmse));
  for (size_t i = 0; i < COUNT_OF(errors); i++)
    page_add_bar(page, names[i], errors[i], axis, (const char *[]){number(errors[i]).text, NULL});
  page_add_scale(page, axis);
  text_add(page, "</table>\n");
  Extent extent = curves_extent(&outcome->calibration, 1);
  Axis both = axis_covering(NULL, fmin(extent.left, extent.low), fmax(extent.right, extent.high));
  page_add_chart(page,
                 &(Chart){"Calibration",
                          "Each point is a group of rows with similar predictions; on the dashes, "
                          "they are right on average.",
                          "mean prediction", "mean true value", both, both, .has_diagonal = true,
                          .marks_points = true},
                 &outcome->calibration, 1);
}

static void add_assessment(Text *page, const Assessment *assessment) {
  if (assessment->kind == ASSESSED_NUMBERS) {
    text_add(page,
             "<p>The MAE is the mean size of an error, in the label's own units, and the RMSE "
             "is the same with more weight on large errors.</p>\n");
    for (size_t i = 0; i < assessment->count; i++) add_errors(page, &assessment->outcomes[i]);
    return;
  }
  add_majority_baseline(page, assessment);
  add_precision_and_recall(page, assessment);
  if (assessment->kind == ASSESSED_CLASSES) add_confusion(page, assessment);
  add_probabilities(page, assessment);
}

bool report_add_model(Text *page, const Predictor *predictor, Error *error) {
  size_t test_count = predictor->dataset->test.count;
  if (test_count == 0) {
    text_add(page, "<h2>How good is the model?</h2>\n<p>No rows were held out for testing, so this "
                   "report cannot say how the model does on rows that it has not seen.</p>\n");
    return true;
  }
  Assessment assessment = {0};
  bool ok = assessment_make(predictor, &assessment, error);
  if (ok && assessment.kind != ASSESSED_NOTHING) {
    add_scope(page, &assessment, test_count);
    add_assessment(page, &assessment);
  } else if (ok) {
    text_add(page, "<h2>How good is the model?</h2>\n<p>The test scores above are the task's own. "
                   "It does not predict one class or number for each label, so there is no "
                   "baseline to set beside them.</p>\n");
  }
  arena_destroy(&assessment.arena);
  return ok;
}
