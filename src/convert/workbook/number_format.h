/* A workbook keeps dates, times and codes such as 00123 as numbers. Only a cell's format tells. */
#ifndef HANSA_CONVERT_WORKBOOK_NUMBER_FORMAT_H
#define HANSA_CONVERT_WORKBOOK_NUMBER_FORMAT_H

#include <stdint.h>

typedef enum { SHOWS_NUMBER, SHOWS_PADDED, SHOWS_DATE, SHOWS_TIME, SHOWS_DURATION } Shows;

typedef struct {
  uint8_t shows, padded_digits;
} NumberFormat;

/* From a code such as dd/mm/yyyy. */
NumberFormat number_format_parse(const char *code);
NumberFormat number_format_built_in(unsigned long id);

#endif
