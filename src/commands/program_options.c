#include "commands/program_options.h"

static const Option program_options_list[] = {
    {TEXT("program", "PROGRAM", NULL), REQUIRED, FIELD(ProgramChoice, path), READS(A_PROGRAM),
     ARGUMENT("a .hansa file, a Computation in a .pb file, or a form's folder")},
    {TEXT("function", "FUNCTION", NULL), FIELD(ProgramChoice, function),
     ARGUMENT("one of its entry points, if it has several")},
    {TEXTS("set", "NAME=VALUE"), FIELD(ProgramChoice, settings),
     HELP("Program", "change a `setting` that the program declares")},
};
const OptionGroup program_options = {program_options_list, COUNT_OF(program_options_list)};

static const Option form_options_list[] = {
    {TEXT("form", "mapreduce|broadcast|distribute-aggregate|mergeable", NULL),
     FIELD(ProgramChoice, form), HELP("Program", "cut the function into the parts of this form")},
};
const OptionGroup form_options = {form_options_list, COUNT_OF(form_options_list)};
