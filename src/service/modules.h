/* Loads the optional modules, from the program's search path for libraries. They stay loaded. */
#ifndef HANSA_SERVICE_MODULES_H
#define HANSA_SERVICE_MODULES_H

#include "service/transport.h"

const RemoteModule *module_remote(Error *error);
const MpiModule *module_mpi(Error *error);

#endif
