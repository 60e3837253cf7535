/* Deployment forms: one round, as parts that another backend can run. docs/forms.md has the types.
 */
#ifndef HANSA_COMPILER_FORMS_H
#define HANSA_COMPILER_FORMS_H

#include "bundles/bundle.h"

extern const BundleKind mapreduce_form, broadcast_form, distribute_aggregate_form, mergeable_form;
/* The forms, and then the processes. Ends with NULL. */
extern const BundleKind *const bundle_kinds[];

enum { UP_TO_MERGE, MERGEABLE_MERGE, AFTER_MERGE };

/* Both lambdas are closed and of any form. `initialize` may be NULL, and only MapReduceForm keeps
 * it; with it, a round may give each client an output as its third result. */
bool form_split(Builder *builder, const BundleKind *kind, const Node *lambda,
                const Node *initialize, Bundle *form);
/* The round, from a form that has been checked. */
const Node *form_join(Builder *builder, const Bundle *form);

#endif
