#include "jobs/option_table.h"

#include <float.h>

#include "base/pool.h"
#include "runtime/factory.h"

/* A row is one macro of the first kind, then one of the second. */
#define KIND(kind_, name_, placeholder_, default_)                                                 \
  .info.kind = HANSA_OPTION_##kind_, .info.name = (name_), .info.placeholder = (placeholder_),     \
  .info.default_value = (default_)
#define FLAG(name) KIND(FLAG, name, NULL, NULL)
#define TEXT(name, placeholder, fallback) KIND(TEXT, name, placeholder, fallback)
#define TEXTS(name, placeholder) TEXT(name, placeholder, NULL), .info.repeatable = true
#define INTEGER(name, fallback, least_, most_)                                                     \
  KIND(INTEGER, name, "N", fallback), .least = (least_), .most = (most_)
#define NUMBER(name, most_) KIND(NUMBER, name, "X", NULL), .most = (most_)

#define IN(group_, section_, help_)                                                                \
  .group = (group_), .info.section = (section_), .info.help = (help_)
#define ARGUMENT(group, help) IN(group, "Arguments", help), .info.positional = true
#define TRAINING(help) IN(GROUP_TRAINING, "Training", help)
#define SAVING(help) IN(GROUP_TRAINING, "Results", help)
#define DATA(help) IN(GROUP_DATA, "Data", help)
#define EXAMPLES(help) IN(GROUP_EXAMPLES, "Data", help)
#define PRIVACY(group, help) IN(group, "Privacy", help)
#define QUERY(help) IN(GROUP_ANALYZE, "Query", help)
#define EXECUTION(help) IN(GROUP_EXECUTION, "Execution", help)
#define EXECUTION_OR_SERVE(help) IN(GROUP_EXECUTION | GROUP_SERVE, "Execution", help)
#define SERVE(help) IN(GROUP_SERVE, "Serving", help)
#define SITE(help) IN(GROUP_SITE, "Site", help)
#define CERTS(help) IN(GROUP_CERTS, "Certificates", help)

/* A placeholder with a | in it lists the only values allowed. */
const OptionRow option_rows[OPTION_COUNT] = {
    [OPTION_SAVED_RUN] = {TEXT("run", "RUN", NULL), .info.required = true,
                          ARGUMENT(GROUP_SAVED, "a folder that `hansa train --out` made")},
    [OPTION_SAVED_RUNS] = {TEXTS("runs", "RUN"), .info.required = true,
                           ARGUMENT(GROUP_COMPARE, "folders that `hansa train --out` made")},
    [OPTION_QUERY] = {TEXT("query",
                           "count|sum|mean|variance|histogram|quantiles|distinct|heavy-hitters",
                           NULL),
                      .info.required = true, ARGUMENT(GROUP_ANALYZE, "what to work out")},
    [OPTION_DATA] = {TEXTS("data", "DATA"), .info.required = true,
                     ARGUMENT(
                         GROUP_FILES,
                         "a table, several (one client each), LEAF JSON, a TFF SQLite file, a "
                         "folder of IDX or .npy files, or `synthetic[:CLIENTS]`. `analyze` takes "
                         "only tables. It and `train` take none if the --workers are sites")},
    [OPTION_MODULE] = {TEXT("name", "NAME", NULL), ARGUMENT(GROUP_SHOW, "the module to print")},

    [OPTION_CERTS_ACTION] =
        {TEXT("action", "authority|request|sign|pin|show", NULL), .info.required = true,
         ARGUMENT(GROUP_CERTS, "make an authority; make a key and a request; sign that; say whom "
                               "to accept; or print the fingerprint")},
    [OPTION_CERTS_FOLDER] = {TEXT("folder", "DIR", NULL), .info.required = true,
                             ARGUMENT(GROUP_CERTS,
                                      "the folder of one authority, site or coordinator")},
    [OPTION_CERTS_NAME] = {TEXT("name", "NAME", NULL),
                           CERTS("the name in a new certificate (default: the folder's)")},
    [OPTION_CERTS_AUTHORITY] = {TEXT("authority", "DIR", NULL), CERTS("the authority that signs")},
    [OPTION_CERTS_DAYS] = {INTEGER("days", NULL, 1, 36500),
                           CERTS("how long it is valid (default: 730, or 3650 for an authority)")},
    [OPTION_PIN_COORDINATOR] = {TEXTS("coordinator", "FINGERPRINT"),
                                CERTS("pin a key that may call this one")},
    [OPTION_PIN_SITE] = {TEXTS("site", "FINGERPRINT"),
                         CERTS("pin a site or a worker, to call or to share a secure sum with")},
    [OPTION_LISTEN] = {TEXT("listen", "HOST:PORT", "127.0.0.1:10000"),
                       SERVE("where to listen; port 0 picks one")},
    [OPTION_ALLOW] = {TEXTS("allow", "DIGEST"),
                      SERVE("approve the job that a refusal or `train --dry-run` names; without "
                            "--data, or with --trust-coordinator, run only these stages")},
    [OPTION_MAX_MESSAGE] = {INTEGER("max-message", "1907", 1, 1907),
                            SERVE("the largest request, in MiB")},
    [OPTION_MAX_MEMORY] =
        {INTEGER("max-memory", NULL, 1, 1e9),
         SERVE("the MiB that callers' values may take (default: half the machine's)")},
    [OPTION_MAX_SECONDS] = {INTEGER("max-seconds", "86400", 1, 1e8),
                            SERVE("the longest that one call may run")},
    [OPTION_IDLE_SECONDS] = {INTEGER("idle-seconds", "900", 1, 1e8),
                             SERVE("free the values of a caller who is silent for this long")},
    [OPTION_SITE_DATA] = {TEXTS("data", "FILE"), SITE("this site's rows, which are one client's")},
    [OPTION_SITE_NAME] = {TEXT("name", "NAME", NULL),
                          SITE("that client's id (default: the file's name)")},
    [OPTION_SITE_STATE] =
        {TEXT("state", "DIR", NULL),
         SITE("where it keeps its budget and memory (default: ~/.local/state/hansa/NAME)")},
    [OPTION_MIN_ROWS] = {INTEGER("min-rows", "10", 1, 1e6),
                         SITE("the fewest rows behind anything that leaves")},
    [OPTION_OFFER] =
        {TEXTS("offer", "COLUMNS"),
         SITE("the columns that callers may use (default: those that it would train on)")},
    [OPTION_OFFER_WHERE] = {TEXTS("offer-where", "TEST"),
                            SITE("a filter that callers may use: 'age>=18'")},
    [OPTION_TRUST_COORDINATOR] = {FLAG("trust-coordinator"),
                                  SITE("answer anything, even what shows single rows")},
    [OPTION_REQUIRE_MASKING] = {FLAG("require-secure-aggregation"),
                                SITE("give out only masked sums, over all the pinned sites")},
    [OPTION_LEAST_PEERS] = {INTEGER("min-sites", NULL, 2, 1000),
                            SITE("give out only masked sums, of at least this many pinned sites")},
    [OPTION_MAX_EPSILON] = {NUMBER("max-epsilon", 1e6),
                            SITE("run only what is private for each example, up to this in all")},
    [OPTION_PROGRAM] = {TEXT("program", "PROGRAM", NULL), .info.required = true,
                        ARGUMENT(GROUP_PROGRAM,
                                 "a .hansa file, a Computation in a .pb file, or a form's folder")},
    [OPTION_FUNCTION] = {TEXT("function", "FUNCTION", NULL),
                         ARGUMENT(GROUP_PROGRAM, "one of its entry points, if it has several")},
    [OPTION_ARG] =
        {TEXT("arg", "JSON", NULL),
         IN(GROUP_RUN, "Program",
            "the argument, or @FILE to read it from; several parameters are one array or object")},
    [OPTION_NUM_CLIENTS] = {INTEGER("num-clients", NULL, 0, 1e9),
                            IN(GROUP_RUN, "Program",
                               "the number of clients, if the argument does not give it")},
    [OPTION_OUTPUT] = {TEXT("output", "FILE", NULL),
                       IN(GROUP_OUTPUT, "Results", "write the result here; -o is short for this")},
    [OPTION_PROGRAM_SET] = {TEXTS("set", "NAME=VALUE"),
                            IN(GROUP_PROGRAM, "Program",
                               "change a `setting` that the program declares")},

    [OPTION_FORM] = {TEXT("form", "mapreduce|broadcast|distribute-aggregate|mergeable", NULL),
                     IN(GROUP_FORM, "Program", "cut the function into the parts of this form")},
    [OPTION_DOT] = {FLAG("dot"),
                    IN(GROUP_CHECK, "Program", "draw the stages, in Graphviz's language")},
    [OPTION_SIZES] = {FLAG("sizes"),
                      IN(GROUP_RUN, "Program", "report the bits that reach and leave the clients")},

    [OPTION_COLUMN] = {TEXT("column", "COLUMN", NULL),
                       QUERY("the column to analyze; `count` needs none")},
    [OPTION_GROUP_BY] = {TEXT("group-by", "COLUMN", NULL),
                         QUERY("answer for each value of this column")},
    [OPTION_TOP] = {INTEGER("top", "10", 1, 1e9), QUERY("how many heavy hitters to give")},
    [OPTION_WORDS] = {FLAG("words"), QUERY("split the column's text into lower-case words")},
    [OPTION_COUNTED] = {TEXT("count", "occurrences|clients", "occurrences"),
                        QUERY("what a count counts")},
    [OPTION_BINS] = {INTEGER("bins", NULL, 1, 1e4),
                     QUERY("equal bins for a histogram of numbers (default: 10, or each value if "
                           "there are few)")},
    [OPTION_QUANTILES] = {TEXT("quantiles", "X,X", "0,0.25,0.5,0.75,1"),
                          QUERY("the quantiles to find")},
    [OPTION_RANGE] = {TEXT("range", "LOW,HIGH", NULL),
                      QUERY("public bounds that the numbers are clipped to")},
    [OPTION_MAX_PER_CLIENT] = {INTEGER("max-per-client", NULL, 1, 1e6),
                               QUERY("a client's commonest keys, or first rows, to keep (default: "
                                     "all, or 32 with privacy)")},
    [OPTION_MAX_PER_KEY] =
        {INTEGER("max-per-key", NULL, 1, 1e6),
         QUERY("the most that a client adds to one key's count (default: any, or 8 with privacy)")},
    [OPTION_CAPACITY] = {INTEGER("capacity", NULL, 1, 1e6),
                         QUERY("the distinct keys that the table has room for (default: as many as "
                               "it takes, as it always has with privacy)")},
    [OPTION_LEDGER] = {TEXT("ledger", "FILE", NULL),
                       PRIVACY(GROUP_ANALYZE,
                               "charge the query to this file first, and report the total")},

    [OPTION_MODEL] = {TEXT("model", "NAME", "linear"),
                      TRAINING("a model from `hansa show`, with any sizes as in mlp:200,200, or a "
                               ".hansa or .onnx file (for text, the default is lstm)")},
    [OPTION_ALGORITHM] = {TEXT("algorithm", "NAME", "fedavg"),
                          TRAINING("an algorithm from `hansa show`, or a .hansa file")},
    [OPTION_ROUNDS] = {INTEGER("rounds", "100", 1, 1e9), TRAINING("rounds to train for")},
    [OPTION_CLIENTS_PER_ROUND] = {INTEGER("clients-per-round", "100", 1, 1e9),
                                  TRAINING("clients drawn each round, or all if there are fewer")},
    [OPTION_EPOCHS] = {INTEGER("epochs", "1", 1, 1e6),
                       TRAINING("passes over its rows that a client makes each round")},
    [OPTION_STEPS] = {INTEGER("steps", NULL, 1, 1e9),
                      TRAINING("batches that a client takes each round, in place of --epochs")},
    [OPTION_BATCH_SIZE] = {INTEGER("batch-size", "32", 1, 1e9), TRAINING("rows in a batch")},
    [OPTION_CLIENT_OPTIMIZER] = {TEXT("client-optimizer", "NAME", "sgd"),
                                 TRAINING("an optimizer from `hansa show`, or a .hansa file")},
    [OPTION_CLIENT_LR] = {NUMBER("client-lr", FLT_MAX),
                          TRAINING("the clients' learning rate (default: the optimizer's, 0.1)")},
    [OPTION_CLIENT_MOMENTUM] = {NUMBER("client-momentum", 1),
                                TRAINING("the clients' momentum (default: none)")},
    [OPTION_CLIENT_CLIP] = {NUMBER("client-clip", FLT_MAX),
                            TRAINING("the largest norm of a step's gradient, or 0 for no limit "
                                     "(default: 1 for regression, else none)")},
    [OPTION_SERVER_OPTIMIZER] = {TEXT("server-optimizer", "NAME", "sgd"),
                                 TRAINING("an optimizer from `hansa show`, or a .hansa file")},
    [OPTION_SERVER_LR] = {NUMBER("server-lr", FLT_MAX),
                          TRAINING("the server's learning rate (default: the optimizer's, 1)")},
    [OPTION_AGGREGATOR] = {TEXT("aggregator", "NAME", "mean"),
                           TRAINING("an aggregator from `hansa show` or a .hansa file, or a chain "
                                    "such as clip,median")},
    [OPTION_SET] = {TEXTS("set", "NAME=VALUE"),
                    TRAINING("change a `setting` that one of those parts declares")},
    [OPTION_NO_SHUFFLE] = {FLAG("no-shuffle"), TRAINING("take a client's rows in stored order")},
    [OPTION_DROPOUT_RATE] = {NUMBER("dropout-rate", 1),
                             TRAINING("the chance that a client who was drawn never reports")},
    [OPTION_STRAGGLER_RATE] = {NUMBER("straggler-rate", 1),
                               TRAINING(
                                   "the chance that a client finishes only some of its batches")},
    [OPTION_FINE_TUNE] = {FLAG("fine-tune"),
                          TRAINING(
                              "also test each client after a round's training on its own rows")},
    [OPTION_EVAL_EVERY] = {INTEGER("eval-every", "10", 0, 1e9),
                           TRAINING("rounds between tests, or 0 to test only after the last")},
    [OPTION_INIT] = {TEXT("init", "FILE", NULL),
                     TRAINING("start from these weights: a run's folder, or a .safetensors file")},
    [OPTION_COHORTS] = {TEXT("cohorts", "FILE", NULL),
                        TRAINING("each round's client ids, as a line of text or a row of a .npy")},
    [OPTION_OUT] = {TEXT("out", "DIR", NULL),
                    SAVING("keep the model, metrics, checkpoints and a report in this folder")},
    [OPTION_CHECKPOINT_EVERY] = {INTEGER("checkpoint-every", "10", 0, 1e9),
                                 SAVING(
                                     "rounds between checkpoints, or 0 to save only at the end")},
    [OPTION_RESUME] = {FLAG("resume"), SAVING("carry on the run in --out, with its own settings")},
    [OPTION_TENSORBOARD] = {FLAG("tensorboard"), SAVING("write TensorBoard events there too")},
    [OPTION_BASELINES] = {FLAG("baselines"),
                          SAVING("afterwards, compare with pooled and local-only training")},

    [OPTION_DRY_RUN] =
        {FLAG("dry-run"),
         SAVING("train nothing: report what would leave each client, and save the programs")},

    [OPTION_CLIENT_COLUMN] = {TEXTS("client-column", "COLUMN"),
                              DATA("the column that names a row's client; @file is its file")},
    [OPTION_PARTITION] = {TEXT("partition", "HOW", NULL),
                          EXAMPLES(
                              "deal the rows to N clients: iid:N, dirichlet:N,ALPHA, shards:N,K, "
                              "labels:N,K or lognormal:N,SIGMA")},
    [OPTION_LABEL] = {TEXT("label", "COLUMN", NULL), EXAMPLES("the column to predict")},
    [OPTION_POSITIVE] = {TEXT("positive", "VALUE", NULL),
                         EXAMPLES(
                             "predict whether the label is this value, or passes a test: '>0'")},
    [OPTION_FEATURES] = {TEXTS("features", "COLUMNS"), EXAMPLES("use only these columns")},
    [OPTION_DROP] = {TEXTS("drop", "COLUMNS"), EXAMPLES("leave these columns out")},
    [OPTION_CATEGORICAL] = {TEXTS("categorical", "COLUMNS"),
                            EXAMPLES(
                                "read these columns as categories, even if they hold numbers")},
    [OPTION_WHERE] = {TEXTS("where", "TEST"), DATA("keep only the rows that pass: 'age>=18'")},
    [OPTION_MISSING] = {TEXT("missing", "impute|drop", NULL),
                        EXAMPLES("what to do with a row that lacks a feature (default: impute)")},
    [OPTION_TASK] = {TEXT("task", "classification|regression", NULL),
                     EXAMPLES("what kind of label it is (default: judged from its values)")},
    [OPTION_TEST] = {TEXTS("test", "DATA"),
                     EXAMPLES("test on this data, and train on all the rest")},
    [OPTION_TEST_FRACTION] = {NUMBER("test-fraction", 1),
                              EXAMPLES(
                                  "the share of rows held out for testing (default: 0.2, unless "
                                  "the data has its own test set)")},
    [OPTION_TEST_EVERY] = {INTEGER("test-every", NULL, 2, 1e9),
                           EXAMPLES("hold out each client's every Nth row")},
    [OPTION_NO_HEADER] = {FLAG("no-header"), DATA("the first line is data; columns are 1, 2, ...")},
    [OPTION_ENCODING] = {TEXT("encoding", "NAME", NULL),
                         DATA("the encoding of a table that is not UTF-8")},
    [OPTION_DELIMITER] = {TEXT("delimiter", "CHARACTER", NULL),
                          DATA("what separates cells, or `tab` (default: judged from the table)")},
    [OPTION_DECIMAL] = {TEXT("decimal", "point|comma", NULL),
                        DATA("the mark before decimals (default: judged from the table)")},
    [OPTION_SKIP_LINES] = {INTEGER("skip-lines", NULL, 0, 1e6),
                           DATA("lines above the header (default: judged from the table)")},
    [OPTION_MISSING_MARKER] = {TEXTS("missing-marker", "TEXT"),
                               DATA("a further text that means a missing value, such as -999")},
    [OPTION_NOT_MISSING] = {TEXTS("not-missing", "TEXT"),
                            DATA("a usual marker, such as NA, that is a real value here")},
    [OPTION_MAP] = {TEXTS("map", "COLUMN:FROM=TO"),
                    DATA("read one spelling as another: 'ill:Y=yes'")},
    [OPTION_TEXT] = {TEXT("text", "COLUMN", NULL),
                     EXAMPLES("predict each next character of this column, in place of --label")},
    [OPTION_SEQUENCE_LENGTH] = {INTEGER("sequence-length", NULL, 1, 1e4),
                                EXAMPLES("characters in an example of text (default: 80)")},
    [OPTION_SPLIT] = {TEXT("split", "NAME", NULL),
                      EXAMPLES("the part of a SQLite file to use, such as digits_only")},
    [OPTION_SEED] = {INTEGER("seed", "0", 0, 0x1p53 - 1), DATA("fixes every random choice")},

    [OPTION_EPSILON] = {NUMBER("epsilon", 1e6),
                        PRIVACY(GROUP_BUDGET, "the privacy budget, which sets the noise")},
    [OPTION_NOISE_MULTIPLIER] = {NUMBER("noise-multiplier", 1e7),
                                 PRIVACY(GROUP_BUDGET,
                                         "the noise's deviation, over what one unit can add")},
    [OPTION_DELTA] = {KIND(NUMBER, "delta", "X", "1e-05"), .most = 1 - DBL_EPSILON,
                      PRIVACY(GROUP_BUDGET | GROUP_SITE, "the delta that goes with the epsilon")},
    [OPTION_ACCOUNTANT] = {TEXT("accountant", "pld|rdp", "pld"),
                           PRIVACY(GROUP_SAMPLING, "how to work the epsilon out")},
    [OPTION_SAMPLING] =
        {TEXT("sampling", "poisson|fixed|tree", "poisson"),
         PRIVACY(GROUP_SAMPLING,
                 "draw each client by chance, a fixed number, or each once a tree (DP-FTRL)")},
    [OPTION_SAMPLING_RATE] =
        {NUMBER("sampling-rate", 1),
         PRIVACY(GROUP_SAMPLING,
                 "the chance that a unit is drawn (in training, for examples, 0.1 by default)")},
    [OPTION_PRIVACY_ROUNDS] = {INTEGER("rounds", "100", 0, 1e9),
                               PRIVACY(GROUP_ACCOUNTING, "how many times noise is added")},
    [OPTION_TREE_STEPS] = {INTEGER("tree-steps", NULL, 1, 1e9),
                           PRIVACY(GROUP_ACCOUNTING, "the rounds in one tree (default: all)")},
    [OPTION_CLIP] = {NUMBER("clip", 1e20),
                     PRIVACY(GROUP_TRAINING,
                             "the largest norm of one unit's update or gradient (default: 1)")},
    [OPTION_PRIVACY_UNIT] = {TEXT("privacy-unit", "client|example", "client"),
                             PRIVACY(GROUP_TRAINING, "what the epsilon protects")},
    [OPTION_SCHEMA] = {TEXT("schema", "FILE", NULL),
                       PRIVACY(GROUP_PRIVATE_DATA | GROUP_SITE,
                               "public bounds, categories and labels, as JSON")},
    [OPTION_NOISE_SEED] = {INTEGER("noise-seed", NULL, 0, 0x1p53 - 1),
                           PRIVACY(GROUP_PRIVATE_DATA,
                                   "make the noise repeatable, and the result not private")},
    [OPTION_SECURE_AGGREGATION] =
        {FLAG("secure-aggregation"),
         PRIVACY(GROUP_PRIVATE_DATA,
                 "send model updates through a secure sum; with sites, mask every sum")},

    [OPTION_THREADS] = {INTEGER("threads", "0", 0, MAX_THREADS),
                        EXECUTION_OR_SERVE(
                            "threads to use, or 0 for one a core; results do not change")},
    [OPTION_EXECUTOR] = {TEXT("executor", "compiled|reference|layered", "compiled"),
                         EXECUTION("`reference` walks the program and `layered` stacks executors "
                                   "as TFF does, both slowly")},
    [OPTION_MAX_FANOUT] = {INTEGER("max-fanout", NULL, 2, 1e9),
                           EXECUTION(
                               "aggregate over a tree with at most this many children a node")},
    [OPTION_SUBROUNDS] = {INTEGER("subrounds", NULL, 1, MAX_SUBROUNDS),
                          EXECUTION("run the clients in this many parts, and merge them")},
    [OPTION_WORKERS] = {TEXTS("workers", "HOST:PORT,..."),
                        EXECUTION("run the clients at these `hansa serve` processes")},
    [OPTION_TLS] = {TEXT("tls", "DIR", NULL),
                    EXECUTION_OR_SERVE("use mutual TLS, with this folder from `hansa certs`")},
    [OPTION_INSECURE] = {FLAG("insecure"),
                         EXECUTION_OR_SERVE(
                             "do without --tls at a site, or at an address other than loopback")},
    [OPTION_MIN_SITES] = {INTEGER("min-sites", NULL, 1, 1000),
                          EXECUTION("go on while this many sites answer (default: all)")},
    [OPTION_DEADLINE] = {KIND(NUMBER, "deadline", "SECONDS", "3600"), .least = 0.01, .most = 1e7,
                         EXECUTION("how long a worker has for its part of a round")},
    [OPTION_MPI] = {FLAG("mpi"), EXECUTION("share the clients among the ranks of `mpirun`")},
    [OPTION_TRACE] = {TEXT("trace", "FILE", NULL), EXECUTION("write a trace that Perfetto opens")},
};
