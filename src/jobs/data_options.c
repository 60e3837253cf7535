#include "jobs/data_options.h"

static const Option path_options_list[] = {
    {TEXTS("data", "DATA"), REQUIRED, FIELD(DataOptions, paths), READS(A_DATA_SET),
     .recording = RECORD_FREE,
     ARGUMENT("a table (CSV, .xlsx, Stata, SPSS, SAS or JSON Lines), several (one client each), "
              "LEAF JSON, a TFF SQLite file, a folder of IDX or .npy files, or "
              "`synthetic[:CLIENTS]`. `analyze` and `fit` take only tables. Give none if the "
              "--workers are sites, or with --hub")},
};
const OptionGroup path_options = {path_options_list, COUNT_OF(path_options_list)};

/* A coordinator may only repeat a table's layout. Whoever chose that could have a row read as the
 * names of the columns. */
static const Option reading_options_list[] = {
    {TEXTS("client-column", "COLUMN"), FIELD(DataOptions, client_columns), .reach = REACH_REPEAT,
     HELP("Data", "the column that names a row's client; @file is its file")},
    {TEXTS("where", "TEST"), FIELD(DataOptions, where), .reach = REACH_ROWS,
     HELP("Data", "keep only the rows that pass: 'age>=18'")},
    {FLAG("no-header"), FIELD(DataOptions, no_header), .reach = REACH_REPEAT,
     HELP("Data", "the first line is data; columns are 1, 2, ...")},
    {TEXT("sheet", "NAME", NULL), FIELD(DataOptions, sheet), .reach = REACH_REPEAT,
     HELP("Data", "the sheet of a workbook to read, by its name or its number")},
    {TEXT("encoding", "NAME", NULL), FIELD(DataOptions, encoding), .reach = REACH_REPEAT,
     HELP("Data", "the encoding of a table that is not UTF-8")},
    {TEXT("delimiter", "CHARACTER", NULL), FIELD(DataOptions, delimiter), .reach = REACH_REPEAT,
     HELP("Data", "what separates cells, or `tab` (default: judged from the table)")},
    {TEXT("decimal", "point|comma", NULL), FIELD(DataOptions, decimal), .reach = REACH_REPEAT,
     HELP("Data", "the mark before decimals (default: judged from the table)")},
    {TEXT("date-order", "dmy|mdy", NULL), FIELD(DataOptions, date_order), .reach = REACH_REPEAT,
     HELP("Data",
          "whether 01/02/2024 starts with its day or month (default: judged from the table)")},
    {INTEGER("skip-lines", NULL, 0, 1e6), FIELD(DataOptions, skip_lines),
     GIVEN(DataOptions, has_skip_lines), .reach = REACH_REPEAT,
     HELP("Data", "lines above the header (default: judged from the table)")},
    {TEXTS("missing-marker", "TEXT"), FIELD(DataOptions, missing_markers), .reach = REACH_REPEAT,
     HELP("Data", "a further text that means a missing value, such as -999")},
    {TEXTS("not-missing", "TEXT"), FIELD(DataOptions, not_missing), .reach = REACH_REPEAT,
     HELP("Data", "a usual marker, such as NA, that is a real value here")},
    {TEXTS("map", "COLUMN:FROM=TO"), FIELD(DataOptions, maps), .reach = REACH_ROWS,
     HELP("Data", "read one spelling as another: 'ill:Y=yes'")},
    {TEXT("tokens", "TEXT", NULL), FIELD(DataOptions, tokens), .reach = REACH_REPEAT,
     HELP("Data", "names the tokenizer that made the arrays, which sites must have too")},
    {INTEGER("seed", "0", 0, 0x1p53 - 1), FIELD(DataOptions, seed), .reach = REACH_FREE,
     HELP("Data", "fixes every random choice")},
};
const OptionGroup reading_options = {reading_options_list, COUNT_OF(reading_options_list)};

static const Option example_options_list[] = {
    {TEXTS("label", "COLUMNS"), .usually_has_one = true, FIELD(DataOptions, labels),
     .reach = REACH_ROWS, HELP("Data", "the column to predict, or several if the task takes them")},
    {TEXT("task", "NAME", NULL), FIELD(DataOptions, task), .reach = REACH_FREE, .names_part = true,
     HELP("Data", "a task from `hansa show`, or a .hansa file (default: classification or "
                  "regression, judged from the label)")},
    {TEXT("positive", "VALUE", NULL), FIELD(DataOptions, positive), .reach = REACH_ROWS,
     HELP("Data", "predict whether the label is this value, or passes a test: '>0'")},
    {TEXTS("features", "COLUMNS"), FIELD(DataOptions, features), .reach = REACH_ROWS,
     HELP("Data", "use only these columns")},
    {TEXTS("drop", "COLUMNS"), FIELD(DataOptions, drop), .reach = REACH_ROWS,
     HELP("Data", "leave these columns out")},
    {TEXTS("categorical", "COLUMNS"), FIELD(DataOptions, categorical), .reach = REACH_ROWS,
     HELP("Data", "read these columns as categories, even if they hold numbers")},
    {TEXTS("numeric", "COLUMNS"), FIELD(DataOptions, numeric), .reach = REACH_ROWS,
     HELP("Data", "read these columns as numbers, even if they look like codes")},
    {TEXT("missing", "impute|drop", NULL), FIELD(DataOptions, missing), .reach = REACH_ROWS,
     HELP("Data", "what to do with a row that lacks a feature (default: impute)")},
    {TEXT("partition", "HOW", NULL), FIELD(DataOptions, partition), .reach = REACH_REPEAT,
     HELP("Data", "deal the rows to N clients: iid:N, dirichlet:N,ALPHA, shards:N,K, "
                  "labels:N,K or lognormal:N,SIGMA")},
    {TEXTS("test", "DATA"), FIELD(DataOptions, test_paths), READS(A_DATA_SET),
     .recording = RECORD_FREE, HELP("Data", "test on this data, and train on all the rest")},
    {NUMBER("test-fraction", 1), FIELD(DataOptions, test_fraction),
     GIVEN(DataOptions, has_test_fraction), .reach = REACH_ROWS,
     HELP("Data", "the share of rows held out for testing (default: 0.2, unless "
                  "the data has its own test set)")},
    {INTEGER("test-every", NULL, 2, 1e9), FIELD(DataOptions, test_every), .reach = REACH_ROWS,
     HELP("Data", "hold out each client's every Nth row")},
    {TEXT("test-group", "COLUMN", NULL), FIELD(DataOptions, test_group), .reach = REACH_REPEAT,
     HELP("Data", "keep the rows that share a value of this column, such as a person's id, on one "
                  "side of the split")},
    {TEXT("text", "COLUMN", NULL), FIELD(DataOptions, text), .reach = REACH_REPEAT,
     HELP("Data", "predict each next character of this column, in place of --label")},
    {INTEGER("sequence-length", NULL, 1, 1e4), FIELD(DataOptions, sequence_length),
     .reach = REACH_REPEAT, HELP("Data", "characters in an example of text (default: 80)")},
    {TEXT("split", "NAME", NULL), FIELD(DataOptions, split), .reach = REACH_REPEAT,
     HELP("Data", "the part of a SQLite file to use, such as digits_only")},
};
const OptionGroup example_options = {example_options_list, COUNT_OF(example_options_list)};

static const Option schema_options_list[] = {
    {TEXT("schema", "FILE", NULL), FIELD(DataOptions, schema), READS(A_FILE),
     HELP("Privacy", "public bounds, categories and labels, as JSON")},
};
const OptionGroup schema_options = {schema_options_list, COUNT_OF(schema_options_list)};
