/* Fuzz targets. Each gives whether Hansa accepted the input, and works in the current folder. An
 * input that stands for several things has them between PART_BREAKs. */
#ifndef HANSA_TESTS_FUZZ_H
#define HANSA_TESTS_FUZZ_H

#include "hansa.h"

#define PART_BREAK "\n--part--\n"

typedef HansaString Input;
typedef bool Target(Input input);

Target fuzz_source, fuzz_types, fuzz_protobuf, fuzz_parameters, fuzz_json, fuzz_formula;
Target fuzz_table, fuzz_idx, fuzz_npy, fuzz_leaf, fuzz_sqlite;
Target fuzz_workbook, fuzz_sheet, fuzz_records, fuzz_stata, fuzz_spss, fuzz_sas;
Target fuzz_safetensors, fuzz_checkpoint, fuzz_onnx, fuzz_worker, fuzz_hub, fuzz_dialling,
    fuzz_relayed;

/* Takes the first part off the input. */
Input next_part(Input *input);
/* Takes a byte off it, and gives that modulo the count. */
size_t next_choice(Input *input, size_t count);
/* Makes the file's folders too. An empty file is removed. */
void write_file(const char *path, Input contents);
void remove_folder(const char *path);
/* Runs a command line whose options are written NAME=VALUE, for a few rounds or a second. */
bool run_job(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Aborts unless it holds. */
void expect(bool holds, const char *what);
/* Whether the status is success. A failure must say something. */
bool succeeded(HansaStatus status);

extern HansaError fuzz_error;

#endif
