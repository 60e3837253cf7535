/* `hansa eval` scores a saved model, overall and for each client. */
#include "commands/command.h"
#include "learning/scores.h"
#include "render/terminal.h"
#include "runs/inputs.h"
#include "runs/saved_run.h"
#include "runs/training_rows.h"

typedef struct {
  const char *run;
  DataOptions data;
  bool takes_all_rows;
} EvalRequest;

static const Option eval_options_list[] = {
    {FLAG("all-rows"), FIELD(EvalRequest, takes_all_rows),
     HELP("Data",
          "score the rows that the run trained on too, and not only those that it held out")},
};
static const OptionGroup eval_options = {eval_options_list, COUNT_OF(eval_options_list)};

static const RequestPart request_parts[] = {{&saved_run_options, offsetof(EvalRequest, run)},
                                            {&path_options, offsetof(EvalRequest, data)},
                                            {&eval_options, 0},
                                            {&reading_options, offsetof(EvalRequest, data)},
                                            {0}};

enum { SHOWN_CLIENTS = 50 };

static void draw_scores(Text *text, const char *name, const Scores *scores) {
  draw_name(text, name);
  for (size_t i = 0; i < scores->count; i++)
    text_add(text, " %10s", metric_display(scores->items[i].name, scores->items[i].value).text);
}

static bool add_clients(const Predictor *predictor, Text *text, json_object *root, Error *error) {
  const Dataset *dataset = predictor->dataset;
  json_object *clients = json_attach(root, "clients", json_object_new_object(), error);
  for (size_t i = 0; dataset->test.ranges != NULL && i < dataset->client_count; i++) {
    Scores scores;
    const char *id = dataset->client_ids[i];
    if (!scores_measure(predictor, &dataset->test, dataset->test.ranges[i], &scores, error) ||
        !metrics_to_json(scores.items, scores.count,
                         json_attach(clients, id, json_object_new_object(), error), error))
      return false;
    if (i < SHOWN_CLIENTS) draw_scores(text, id, &scores);
  }
  if (dataset->client_count > SHOWN_CLIENTS)
    text_add(text, "\n  and %zu more, which --json lists", dataset->client_count - SHOWN_CLIENTS);
  return clients != NULL;
}

static bool evaluate_model(Job *job, const Predictor *predictor, Error *error) {
  const Rows *rows = &predictor->dataset->test;
  Scores all;
  if (!scores_measure(predictor, rows, range_of_all(rows), &all, error)) return false;
  Text text = {0};
  text_add(&text, "  %-*s", NAME_WIDTH, "client");
  for (size_t i = 0; i < all.count; i++) text_add(&text, " %10s", all.items[i].name);
  draw_scores(&text, "(all)", &all);
  json_object *root = json_object_new_object();
  bool ok = metrics_to_json(all.items, all.count, root, error) &&
            add_clients(predictor, &text, root, error) && job_result(job, &text, root, error);
  json_object_put(root);
  memory_free(text.items);
  return ok;
}

/* Scores on the rows that trained a model flatter it. */
static bool choose_rows(Job *job, SavedRun *run, DataOptions data, RowSet *trained_rows,
                        Acquaintance *found, Error *error) {
  data.pipes = &run->pipes;
  if (!training_rows_recognise(run, job, &data, trained_rows, found, error)) return false;
  if (*found == ROWS_WERE_SPLIT) {
    run->trained_rows = trained_rows;
    job_say(job, HANSA_EVENT_NOTE,
            "The run trained on this data, so only the rows that it held out are scored. "
            "--all-rows scores the others too.");
  } else if (*found == ROWS_MAY_BE_A_SITES) {
    job_say(job, HANSA_EVENT_NOTE,
            "The run trained at sites, so all these rows are scored. If they are a site's own, "
            "most have trained the model.");
  } else if (*found != ROWS_ARE_NEW) {
    job_say(job, HANSA_EVENT_WARNING,
            *found == ROWS_WERE_TRAINED
                ? "the run trained on all these rows, so new rows will score worse"
                : "the run trained on a file of this name, which has changed since; all its rows "
                  "are scored, and any that trained the model flatter it");
  }
  return true;
}

static bool run_eval(Job *job, const Flags *flags, Error *error) {
  EvalRequest request = {0};
  flags_parse(flags, &request);

  SavedRun run;
  RowSet trained_rows = {0};
  Acquaintance found = ROWS_ARE_NEW;
  bool ok = saved_run_open(&run, job, request.run, error) &&
            (request.takes_all_rows ||
             choose_rows(job, &run, request.data, &trained_rows, &found, error)) &&
            saved_run_read_data(&run, job, flags, true, error);
  if (ok && found == ROWS_ARE_NEW && !request.takes_all_rows &&
      inputs_have_same_rows_in_any_order(run.record, run.predictor.dataset))
    job_say(job, HANSA_EVENT_WARNING,
            "these are the run's own rows, in another order or without their clients, so all are "
            "scored and those that trained the model flatter it; give the table as it was for "
            "training");
  ok = ok && evaluate_model(job, &run.predictor, error);
  saved_run_close(&run);
  memory_free(trained_rows.tags.items);
  return ok;
}

const Command eval_command = {{"eval",
                               "Score a run's model on labelled data, overall and for each client",
                               "hansa eval runs/first new_patients.csv"},
                              request_parts,
                              run_eval};
