#include "ir/node.h"

#include "types/notation.h"
#include "values/cardinality.h"

Value *external_run(const Node *node, Value *argument, Error *error) {
  const External *external = node->external;
  const char *name = external->name != NULL ? external->name : "";
  bool function = node->type->kind == TYPE_FUNCTION;
  if (external->run == NULL) {
    error_set(error, HANSA_RUN_ERROR, "nothing here can %s '%s', of type %s",
              function ? "run the external function" : "resolve the data", name,
              type_label(node->type).text);
    error_set_hint(error, "load the program in a host that provides it; hansa.tff in Python runs "
                          "TensorFlow's graphs, and hansa.tff.serve() starts a worker that does");
    return NULL;
  }
  Value *result = external->run(external->state, argument, error);
  if (result != NULL && value_check(result, function ? node->type->result : node->type, error))
    return result;
  value_release(result);
  error_add_note(error, "from the external '%s'", name);
  return NULL;
}

Value *external_run_for(const Node *node, Value *argument, size_t client_count, Error *error) {
  const Type *type = node->type->kind == TYPE_FUNCTION ? node->type->result : node->type;
  Value *result = external_run(node, argument, error);
  if (result == NULL || check_client_count(result, type, client_count, error)) return result;
  value_release(result);
  return NULL;
}
