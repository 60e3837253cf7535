#include "service/modules.h"

#include <dlfcn.h>

static const void *load(const char *file, const char *package, Error *error) {
  void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  const char *const *version = library != NULL ? dlsym(library, "hansa_module") : NULL;
  if (version != NULL && strcmp(*version, MODULE_VERSION) == 0) return version;
  error_set(error, HANSA_SYSTEM_ERROR, "cannot load the module %s: %s", file,
            version != NULL ? "it is from another release" : dlerror());
  error_set_hint(error,
                 "install %s; in a source tree, `make modules` does that and builds the module",
                 package);
  return NULL;
}

const RemoteModule *module_remote(Error *error) { return load("libhansa-grpc.so", "gRPC", error); }

const MpiModule *module_mpi(Error *error) { return load("libhansa-mpi.so", "Open MPI", error); }
