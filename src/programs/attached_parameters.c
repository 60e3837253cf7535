#include "programs/attached_parameters.h"

#include <string.h>

bool attached_parameters_list(const Attachments *attachments, Arena *arena,
                              AttachedParameters *found, Error *error) {
  size_t count = attachments != NULL ? attachments->count : 0;
  *found = (AttachedParameters){arena_allocate(arena, count + 1, sizeof *found->items, error), 0};
  if (found->items == NULL) return false;
  for (size_t i = 0; i < count; i++) {
    const Attachment *each = &attachments->items[i];
    if (attachment_is_parameter(each) && parameter_can_hold(each->tensor->dtype))
      found->items[found->count++] =
          (FrozenTensor){each->name, parameter_digest(each->tensor), each->tensor};
  }
  return true;
}

Value *attached_parameters_find(const AttachedParameters *attached, const Digest *digest) {
  for (size_t i = 0; i < attached->count; i++)
    if (strcmp(attached->items[i].digest.text, digest->text) == 0) return attached->items[i].tensor;
  return NULL;
}
