/* Tells library/training_program.hansa of a training's data, settings and privacy. */
#ifndef HANSA_PROGRAMS_FACTS_TRAINING_FACTS_H
#define HANSA_PROGRAMS_FACTS_TRAINING_FACTS_H

#include "programs/training_program.h"

/* `data` is from task_describe_data, and `privacy` may be NULL. */
const Term *training_facts(Compilation *compilation, const ProgramSettings *settings,
                           const Dataset *dataset, const Term *data,
                           const PrivacySettings *privacy);

#endif
