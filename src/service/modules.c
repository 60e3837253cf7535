#include "service/modules.h"

#include "base/process.h"

#include <dlfcn.h>
#include <stdatomic.h>

static const void *load(const char *file, const char *package, Error *error) {
  void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  const char *const *version = library != NULL ? dlsym(library, "hansa_module") : NULL;
  if (version != NULL && strcmp(*version, MODULE_VERSION) == 0) return version;
  error_set(error, HANSA_SYSTEM_ERROR, "cannot load the module %s: %s", file,
            version != NULL ? "it is from another release" : dlerror());
  error_set_hint(error,
                 "install %s, and if you built Hansa, build it again; `make modules` does both, "
                 "and docs/install.md has the steps for pip",
                 package);
  return NULL;
}

/* gRPC starts its threads once, so in a child every call would wait for ever. */
const RemoteModule *module_remote(Error *error) {
  static atomic_size_t first_user;
  size_t user = 0;
  if (atomic_compare_exchange_strong(&first_user, &user, process_generation()) ||
      user == process_generation())
    return load("libhansa-grpc.so", "gRPC", error);
  error_set(error, HANSA_USAGE_ERROR,
            "this process was forked from one that had used workers or sites, and gRPC does not "
            "work after a fork");
  error_set_hint(error, "start it afresh, as with multiprocessing.get_context(\"spawn\"), or fork "
                        "before the first use of workers");
  return NULL;
}

const MpiModule *module_mpi(Error *error) { return load("libhansa-mpi.so", "Open MPI", error); }
