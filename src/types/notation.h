/* The compact notation of types, such as (<a=int32,float32[?,2]*>@SERVER -> {bool}@CLIENTS). */
#ifndef HANSA_TYPES_NOTATION_H
#define HANSA_TYPES_NOTATION_H

#include "base/text.h"
#include "types/type.h"

void type_print(const Type *type, Text *text);
/* For messages. A long type is cut short with "...". */
Label type_label(const Type *type);

/* Reads the type that starts at *offset, and moves the offset past it. Spaces and comments may
 * stand between its parts. An error points into the source. */
const Type *type_parse_at(Types *types, const Source *source, size_t *offset, Error *error);
/* The whole text must be one type. */
const Type *type_parse(Types *types, const char *text, Error *error);

#endif
