#include "jobs/query_options.h"

static const Option query_name_options_list[] = {
    {TEXT("query",
          "count|sum|mean|variance|histogram|quantiles|distinct|heavy-hitters|describe|crosstab|"
          "correlation|survival",
          NULL),
     REQUIRED, FIELD(QueryOptions, name), .reach = REACH_FREE, ARGUMENT("what to work out")},
};
const OptionGroup query_name_options = {query_name_options_list, COUNT_OF(query_name_options_list)};

static const Option query_options_list[] = {
    {TEXTS("column", "COLUMNS"), FIELD(QueryOptions, columns), .reach = REACH_FREE,
     HELP("Query", "the column to analyze, or several for describe, crosstab and correlation "
                   "(default for describe and correlation: all)")},
    {TEXTS("group-by", "COLUMNS"), FIELD(QueryOptions, group_by), .reach = REACH_FREE,
     HELP("Query", "answer for each value of this column, or each combination of several")},
    {TEXT("time", "COLUMN", NULL), FIELD(QueryOptions, time), .reach = REACH_FREE,
     HELP("Study", "for survival: when a row had its event, or was last seen without it")},
    {TEXT("event", "COLUMN", NULL), FIELD(QueryOptions, event), .reach = REACH_FREE,
     HELP("Study", "for survival: whether a row had the event; or a test, as in 'status == 2'")},
    {TEXT("entry", "COLUMN", NULL), FIELD(QueryOptions, entry), .reach = REACH_FREE,
     HELP("Study", "for survival: when a row came under observation, if not at time 0")},
    {INTEGER("top", "10", 1, 1e9), FIELD(QueryOptions, top),
     HELP("Query", "how many heavy hitters to give")},
    {FLAG("words"), FIELD(QueryOptions, splits_words), .reach = REACH_FREE,
     HELP("Query", "split the column's text into lower-case words")},
    {TEXT("count", "occurrences|clients", "occurrences"), FIELD(QueryOptions, counted),
     .reach = REACH_FREE, HELP("Query", "what a count counts")},
    {INTEGER("bins", NULL, 1, 1e4), FIELD(QueryOptions, bins), .reach = REACH_FREE,
     HELP("Query", "equal bins for a histogram of numbers (default: 10, or each value if "
                   "there are few)")},
    {TEXT("quantiles", "X,X", "0,0.25,0.5,0.75,1"), FIELD(QueryOptions, quantiles),
     .reach = REACH_FREE, HELP("Query", "the quantiles to find")},
    {TEXT("range", "LOW,HIGH", NULL), FIELD(QueryOptions, range), .reach = REACH_FREE,
     HELP("Query", "public bounds that the numbers are clipped to")},
    {INTEGER("max-per-client", NULL, 1, 1e6), FIELD(QueryOptions, max_per_client),
     .reach = REACH_FREE,
     HELP("Query", "a client's commonest keys, or first rows, to keep (default: "
                   "all, or 32 with privacy)")},
    {INTEGER("max-per-key", NULL, 1, 1e6), FIELD(QueryOptions, max_per_key), .reach = REACH_FREE,
     HELP("Query",
          "the most that a client adds to one key's count (default: any, or 8 with privacy)")},
    {INTEGER("capacity", NULL, 1, 1e6), FIELD(QueryOptions, capacity),
     HELP("Query", "the distinct keys that the table has room for (default: as many as "
                   "it takes, as it always has with privacy)")},
};
const OptionGroup query_options = {query_options_list, COUNT_OF(query_options_list)};
