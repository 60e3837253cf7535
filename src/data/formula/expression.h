/* Works out a formula's arithmetic, such as log(dose) or I(age^2), for every row of a frame. */
#ifndef HANSA_DATA_FORMULA_EXPRESSION_H
#define HANSA_DATA_FORMULA_EXPRESSION_H

#include "data/formula/formula.h"
#include "data/table/frame.h"

/* Refuses what is no arithmetic, such as an unknown function. */
bool expression_check(const Form *form, Error *error);
/* Writes a number for each row, and NaN where a cell is missing. Its names have their columns. */
bool expression_evaluate(const Form *form, const Frame *frame, double *numbers, Error *error);
/* Sets the mark of each column that it reads. Gives whether all its names have columns. Accepts
 * NULL. */
bool expression_mark_columns(const Form *form, bool *marks, bool mark);
/* Whether they differ at most in spacing and in how they spell a column. */
bool expressions_equal(const Form *first, const Form *second);
/* The same for those of two designs, each with its own columns. */
bool expressions_match(const Form *first, const Column *first_columns, const Form *second,
                       const Column *second_columns);

#endif
