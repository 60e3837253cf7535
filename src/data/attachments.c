#include "data/attachments.h"

#include <string.h>

static Attachment *find(const Attachments *attachments, const char *name) {
  for (size_t i = 0; attachments != NULL && i < attachments->count; i++)
    if (strcmp(attachments->items[i].name, name) == 0) return &attachments->items[i];
  return NULL;
}

static void release(const Attachment *attachment) {
  memory_free(attachment->name);
  value_release(attachment->tensor);
}

bool attachments_put(Attachments *attachments, const char *name, Attachment attachment,
                     Error *error) {
  if (!list_reserve(attachments, attachments->count + 1, error) ||
      (attachment.name = memory_copy_text(name, strlen(name), error)) == NULL)
    return false;
  value_retain(attachment.tensor);
  Attachment *earlier = find(attachments, name);
  if (earlier != NULL) release(earlier);
  *(earlier != NULL ? earlier : &attachments->items[attachments->count++]) = attachment;
  return true;
}

void attachments_destroy(Attachments *attachments) {
  for (size_t i = 0; i < attachments->count; i++) release(&attachments->items[i]);
  memory_free(attachments->items);
}

const Value *attached_tensor(const Attachments *attachments, const char *name) {
  const Attachment *found = find(attachments, name);
  return found != NULL ? found->tensor : NULL;
}

const Attachment *attached_module(const Attachments *attachments, const char *name) {
  const Attachment *found = find(attachments, name);
  return found != NULL && found->emit != NULL ? found : NULL;
}

bool attachment_is_parameter(const Attachment *attachment) {
  static const char prefix[] = "parameters/";
  return attachment->tensor != NULL && strncmp(attachment->name, prefix, strlen(prefix)) == 0;
}

bool attachments_hold(const Attachments *attachments, const char *path) {
  size_t length = strlen(path);
  for (size_t i = 0; attachments != NULL && i < attachments->count; i++) {
    const char *name = attachments->items[i].name;
    if (strncmp(name, path, length) == 0 && (name[length] == '\0' || name[length] == '/'))
      return true;
  }
  return false;
}
