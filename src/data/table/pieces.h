/* Reads a file's rows on several threads. Each thread takes a piece of the file through a relay of
 * legs: it cuts the piece, splits it, adds its rows, reads each lane of its columns, and hands in
 * its cells and faults. Each column so meets its cells in the file's order, and the number of
 * threads changes nothing: not the order of levels, and not which error comes first. */
#ifndef HANSA_DATA_TABLE_PIECES_H
#define HANSA_DATA_TABLE_PIECES_H

#include "data/table/rows.h"

/* Between reading_start_file and reading_end_file. */
bool pieces_read(Reading *reading, TableFile *file, Error *error);

#endif
