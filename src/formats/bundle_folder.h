/* A form or a process as a folder: one PART.pb for each part, and manifest.json. */
#ifndef HANSA_FORMATS_BUNDLE_FOLDER_H
#define HANSA_FORMATS_BUNDLE_FOLDER_H

#include "bundles/bundle.h"
#include "formats/protobuf.h"

/* Makes the folder if need be. The manifest is written last, and names each part's digest. */
bool bundle_save(Types *types, const Bundle *bundle, const char *folder, Error *error);
/* Checks the digests and the types. The resolver may be NULL. */
bool bundle_load(Builder *builder, const char *folder, Bundle *bundle);

#endif
