/* Reads dates and times as tables hold them. */
#ifndef HANSA_DATA_CELLS_DATE_H
#define HANSA_DATA_CELLS_DATE_H

#include <stdbool.h>

/* Whether 01/02/2024 starts with its day or its month. */
typedef enum { ORDER_UNKNOWN, ORDER_DAY_FIRST, ORDER_MONTH_FIRST, ORDER_COUNT } DateOrder;

typedef struct {
  double days; /* since 1 January 1970, with the time of day as a fraction */
  bool has_time;
  DateOrder shown;   /* the only order in which it is a date, if it has one */
  bool is_ambiguous; /* it would be another date in the other order */
} Date;

/* Such as 2024-02-01, 01/02/2024, 1.2.2024, 01-Feb-24, 01FEB2024 or Feb 1, 2024, perhaps with a
 * time and its zone. An ambiguous one is read in the `assumed` order, or else with its day first.
 */
bool date_parse(const char *text, DateOrder assumed, Date *date);

typedef struct {
  char text[32];
} DateSpelling;

/* As 2024-02-01. */
DateSpelling date_spell(double days);

/* "dmy" or "mdy", and NULL for ORDER_UNKNOWN. */
const char *date_order_name(DateOrder order);
/* The reverse. Any other text gives ORDER_UNKNOWN. */
DateOrder date_order_named(const char *name);

#endif
