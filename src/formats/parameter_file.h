/* Saves the parameters of programs in one safetensors file beside them, and provides them again
 * when the programs are read. A folder keeps them in parameters.safetensors, and a lone NAME.pb in
 * NAME.parameters.safetensors. Each tensor has its parameter's name or, if another has taken that,
 * its parameter_key. */
#ifndef HANSA_FORMATS_PARAMETER_FILE_H
#define HANSA_FORMATS_PARAMETER_FILE_H

#include "formats/mapped_tensors.h"
#include "ir/parameter.h"

#define PARAMETER_FILE_NAME "parameters.safetensors"

/* Writes nothing if the set is empty, or if the file already holds all of it. Refuses to replace
 * tensors that Hansa did not save, and to save a tensor that no longer has its digest. */
bool parameter_file_write(const char *path, const ParameterSet *set, Error *error);
/* The path of a lone program's file, in the arena. */
const char *parameter_file_beside(const char *program, Arena *arena, Error *error);
/* Maps a file that parameter_file_write made. */
const MappedTensors *parameter_file_open(const char *path, Arena *arena, Error *error);

/* Provides from that file, which is opened only if it is needed. The provider lives in the arena,
 * and the tensors that it gives may outlive it. */
const ParameterProvider *parameter_file_provider(const char *path, Arena *arena, Error *error);
/* The same for a saved program, from its own file if there is one, and else from its folder's. */
const ParameterProvider *parameter_file_provider_for(const char *program, Arena *arena,
                                                     Error *error);

#endif
