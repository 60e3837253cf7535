#include "base/lookahead.h"

Lookahead *lookahead(void) {
  static _Thread_local Lookahead own;
  return &own;
}
