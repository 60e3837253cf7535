/* Numbers, dates and times as the text of a cell. The converter always runs in the C locale. */
#ifndef HANSA_CONVERT_SPELL_H
#define HANSA_CONVERT_SPELL_H

#include <stdbool.h>

enum { SECONDS_PER_DAY = 24 * 60 * 60, MAX_PADDED_DIGITS = 32 };

/* Room for the 309 digits of the largest double. */
typedef struct {
  char text[312 + MAX_PADDED_DIGITS];
} CellText;

/* The fewest digits that read back as the same double, or with `single` as the same float. A whole
 * number has no point and no exponent, and NaN is empty. Each function gives the cell's text. */
const char *spell_number(CellText *cell, double number, bool single);
/* With zeros in front, so that at least that many digits come before any point. */
const char *spell_padded(CellText *cell, double number, bool single, unsigned digits);
/* Seconds since 1970 as 2024-02-01, with " 13:05:00" unless it is midnight. NULL if the year is not
 * from 1 to 9999. */
const char *spell_date(CellText *cell, double seconds);
/* 13:05:00, or for a duration 36:15:00. NULL if it is longer than all those years. */
const char *spell_time(CellText *cell, double seconds);

#endif
