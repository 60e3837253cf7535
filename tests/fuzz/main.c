/* HANSA_FUZZ_TARGET picks the target. Without libFuzzer, the program tries each file that it is
 * given, and prints how many were accepted. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "fuzz.h"

static Target *chosen_target(void) {
  static const struct {
    const char *name;
    Target *target;
  } targets[] = {{"source", fuzz_source},
                 {"types", fuzz_types},
                 {"protobuf", fuzz_protobuf},
                 {"parameters", fuzz_parameters},
                 {"json", fuzz_json},
                 {"formula", fuzz_formula},
                 {"table", fuzz_table},
                 {"workbook", fuzz_workbook},
                 {"sheet", fuzz_sheet},
                 {"records", fuzz_records},
                 {"stata", fuzz_stata},
                 {"spss", fuzz_spss},
                 {"sas", fuzz_sas},
                 {"idx", fuzz_idx},
                 {"npy", fuzz_npy},
                 {"leaf", fuzz_leaf},
                 {"sqlite", fuzz_sqlite},
                 {"safetensors", fuzz_safetensors},
                 {"checkpoint", fuzz_checkpoint},
                 {"onnx", fuzz_onnx},
                 {"worker", fuzz_worker},
                 {"hub", fuzz_hub},
                 {"dialling", fuzz_dialling},
                 {"relayed", fuzz_relayed}};
  const char *name = getenv("HANSA_FUZZ_TARGET");
  for (size_t i = 0; name != NULL && i < COUNT_OF(targets); i++)
    if (strcmp(targets[i].name, name) == 0) return targets[i].target;
  expect(false, "HANSA_FUZZ_TARGET names a target");
  return NULL;
}

#ifdef HANSA_LIBFUZZER
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
  chosen_target()((Input){(const char *)bytes, length});
  return 0;
}
#else
int main(int count, char **paths) {
  size_t accepted = 0;
  for (int i = 1; i < count; i++) {
    Input input;
    char *bytes = file_read(paths[i], 1 << 30, &input.length, &(Error){0});
    expect((input.bytes = bytes) != NULL, "the input is read");
    if (chosen_target()(input))
      accepted++;
    else
      fprintf(stderr, "%s: %s\n", paths[i], fuzz_error.message);
    memory_free(bytes);
  }
  printf("%zu\n", accepted);
}
#endif
