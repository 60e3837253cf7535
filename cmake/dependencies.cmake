find_package(PkgConfig)
find_package(Threads REQUIRED)
set(HANSA_PACKAGES openblas libprotobuf-c libsodium json-c zlib sqlite3 libutf8proc)
pkg_check_modules(PACKAGES IMPORTED_TARGET ${HANSA_PACKAGES})
pkg_check_modules(CONVERTER_PACKAGES IMPORTED_TARGET libzip expat)
# It ships no pkg-config file.
find_library(READSTAT_LIBRARY readstat)
if(NOT PKG_CONFIG_FOUND OR NOT PACKAGES_FOUND OR NOT CONVERTER_PACKAGES_FOUND
   OR NOT READSTAT_LIBRARY)
  # pip may be building a copy that is about to vanish, so the cure is spelt out.
  foreach(group build modules)
    file(STRINGS ${PROJECT_SOURCE_DIR}/tools/setup.sh ${group} REGEX "^${group}\\|")
    list(TRANSFORM ${group} REPLACE "^[^|]*\\|([^|]*).*" "\\1")
    list(JOIN ${group} " " ${group})
  endforeach()
  message(FATAL_ERROR "Hansa needs libraries that are not installed. On Debian or Ubuntu:\n"
                      " sudo apt-get install ${build}\n"
                      "For a hub, sites, workers or MPI, also:\n"
                      " sudo apt-get install ${modules}")
endif()

add_library(hansa_dependencies INTERFACE)
target_link_libraries(hansa_dependencies
                      INTERFACE PkgConfig::PACKAGES Threads::Threads m ${CMAKE_DL_LIBS})
add_library(hansa_converter_dependencies INTERFACE)
target_link_libraries(hansa_converter_dependencies
                      INTERFACE PkgConfig::CONVERTER_PACKAGES ${READSTAT_LIBRARY})
