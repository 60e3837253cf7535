/* Guards against what ReadStat 1.1.8 gets wrong in SAS files without a word. */
#ifndef HANSA_CONVERT_VARIABLES_SAS_H
#define HANSA_CONVERT_VARIABLES_SAS_H

#include "convert/convert.h"

/* It would take a second data set's header for rows, and a cut file for a short one. */
bool sas_check_transport(const Conversion *conversion, Error *error);
/* It would give rows that have been deleted. */
bool sas_check_deletions(const Conversion *conversion, Error *error);
/* It names a Korean encoding for this Japanese one. */
bool sas_states_cp932(const Conversion *conversion);
/* It garbles a catalogue's values that are below zero. Any other value is given back as it is. */
double sas_repair_labelled_value(double value);

#endif
