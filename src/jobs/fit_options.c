#include "jobs/fit_options.h"

static const Option regression_options_list[] = {
    {TEXT("regression", "glm|cox", NULL), REQUIRED, FIELD(FitOptions, regression),
     .reach = REACH_FREE, ARGUMENT("a generalised linear model, or Cox's model of survival")},
};
const OptionGroup regression_options = {regression_options_list, COUNT_OF(regression_options_list)};

static const Option fit_options_list[] = {
    {TEXT("formula", "FORMULA", NULL), FIELD(FitOptions, formula), .reach = REACH_FREE,
     HELP("Model", "the outcome and the terms, as in R: 'ill ~ age + sex'")},
    {TEXT("family", "gaussian|binomial|poisson|gamma|negative-binomial", "gaussian"),
     FIELD(FitOptions, family), .reach = REACH_FREE,
     HELP("Model", "how a glm's outcome is distributed")},
    {TEXT("link", "identity|logit|probit|cloglog|log|inverse", NULL), FIELD(FitOptions, link),
     .reach = REACH_FREE,
     HELP("Model", "the scale on which the terms add up (default: identity for gaussian, logit for "
                   "binomial, and else log)")},
    {TEXT("weights", "COLUMN", NULL), FIELD(FitOptions, weights), .reach = REACH_FREE,
     HELP("Model", "the column that has each row's weight")},
    {TEXTS("reference", "COLUMN=LEVEL"), FIELD(FitOptions, references), .reach = REACH_FREE,
     HELP("Model", "the level that a factor's others are compared with (default: the first in "
                   "sorted order)")},
    {TEXTS("order", "COLUMN=LEVEL"), FIELD(FitOptions, order),
     HELP("Model", "list a factor's levels in the order given, passing over any that it lacks")},
    {NUMBER("ridge", 1e12), FIELD(FitOptions, ridge), .reach = REACH_FREE,
     HELP("Model", "shrink the standardised coefficients by a penalty on their squares")},
    {NUMBER("lasso", 1e12), FIELD(FitOptions, lasso), .reach = REACH_FREE,
     HELP("Model", "shrink them, some to 0, by a penalty on their sizes")},
    {TEXT("errors", "model|robust|clustered", "model"), FIELD(FitOptions, errors),
     .reach = REACH_FREE,
     HELP("Inference", "standard errors that trust the model, that do not, or that also let a "
                       "site's rows be alike")},
    {KIND(NUMBER, "level", "X", "0.95"), .least = 0.5, .most = 0.999999, FIELD(FitOptions, level),
     .reach = REACH_FREE, HELP("Inference", "the confidence of the intervals")},
    {TEXT("against", "FORMULA", NULL), FIELD(FitOptions, against), .reach = REACH_FREE,
     HELP("Inference",
          "fit this smaller model to the same rows, and give the likelihood-ratio test")},
    {FLAG("by-site"), FIELD(FitOptions, is_by_site), .reach = REACH_FREE,
     HELP("Inference", "also fit each site alone, and combine those estimates by meta-analysis")},
    {FLAG("leave-one-out"), FIELD(FitOptions, leaves_one_out), .reach = REACH_FREE,
     HELP("Inference", "also leave out each site in turn, and score a fit to the others on it")},
};
const OptionGroup fit_options = {fit_options_list, COUNT_OF(fit_options_list)};
