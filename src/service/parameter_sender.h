/* Sends a worker the parameters of a program, before the program itself. The worker is first asked
 * which it has, so that the bytes of each cross the link once. */
#ifndef HANSA_SERVICE_PARAMETER_SENDER_H
#define HANSA_SERVICE_PARAMETER_SENDER_H

#include "service/link.h"

/* Covers every computation in the value. If they have no parameters, it makes no call. */
bool parameters_send(const Link *link, Wire__Id *executor, const Value *value, Limit limit,
                     Error *error);

#endif
