/* Gives a program its parameters while it is built: from the safetensors files that it names, from
 * ONNX files, and from a host's memory. Each is in memory once, however often it is asked for. */
#ifndef HANSA_PROGRAMS_PARAMETERS_H
#define HANSA_PROGRAMS_PARAMETERS_H

#include "data/attachments.h"
#include "ir/parameter.h"
#include "lang/lang.h"

/* It must not move. Failure is the builder's. */
typedef struct {
  Builder *builder;
  Workspace *workspace;
  bool is_training;
  const char *resumed; /* the folder of the run that is resumed, or NULL */
  Map terms;           /* by the path of a file, or by the key of a lent tensor */
  ParameterSet read;   /* every tensor of the files that `parameters` has read */
  ParameterSet lent;
} Parameters;

/* Makes the built-in `parameters` work in that workspace. */
void parameters_start(Parameters *parameters, Builder *builder, Workspace *workspace);
/* Accepts one that is all zeros. */
void parameters_destroy(Parameters *parameters);
/* From now on, an ONNX file's large tensors are parameters. If a file that `parameters` names has
 * gone, the copy in the folder of the resumed run stands in. That is borrowed, and may be NULL. */
void parameters_use_for_training(Parameters *parameters, const char *resumed);

const Term *parameters_lend(Parameters *parameters, const char *name, Value *tensor);
/* Call it once the program is built. Refuses a tensor that the host has reused meanwhile. */
bool parameters_check_lent(const Parameters *parameters);
/* The module of an ONNX file. */
const Term *parameters_import_onnx(Parameters *parameters, const char *path);

/* Extends a digest of a program's text to the files that it has read. With none, it is unchanged.
 */
Digest parameters_extend_digest(const Parameters *parameters, Digest text);
/* Writes the folder's parameter file. It gets what the computations use, of which any may be NULL,
 * and all of the files that were read, so that the program can be built again without them. It
 * leaves out those that a host has attached. `kept` may be NULL. */
bool parameters_save(const Parameters *parameters, Value *const *computations, size_t count,
                     const Attachments *kept, const char *folder, Error *error);

#endif
