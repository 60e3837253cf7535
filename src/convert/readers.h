/* One reader for each family of formats. Each gives the output its types, names and rows. */
#ifndef HANSA_CONVERT_READERS_H
#define HANSA_CONVERT_READERS_H

#include "convert/output.h"

typedef bool TableReader(const Conversion *conversion, Output *output, Error *error);

TableReader read_workbook;     /* .xlsx */
TableReader read_variables;    /* Stata, SPSS and SAS */
TableReader read_json_records; /* JSON Lines, or an array of objects */

#endif
