cmake_minimum_required(VERSION 3.18)
project(hansa VERSION 1.0.0 LANGUAGES C)

option(HANSA_TESTS "Build the tests" OFF)
option(HANSA_WERROR "Treat warnings as errors" OFF)
option(HANSA_FUZZ "Build the fuzz targets for libFuzzer, with Clang" OFF)
set(HANSA_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Assertions guard our own invariants and are cheap, so they stay on.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_FLAGS_RELEASE "-O2")
add_compile_definitions(_GNU_SOURCE HANSA_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wvla)
if(HANSA_WERROR)
  add_compile_options(-Werror)
endif()
if(HANSA_FUZZ)
  set(HANSA_SANITIZE address,undefined,fuzzer-no-link)
endif()
if(HANSA_SANITIZE)
  # A report needs only line numbers, and the rest of the debug information is slow to make.
  add_compile_options(-fsanitize=${HANSA_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -O1 -g1)
  add_link_options(-fsanitize=${HANSA_SANITIZE})
endif()
if(HANSA_FUZZ)
  # Clang's form of this check, unlike GCC's, reports NULL + 0, which is the end of an empty list.
  add_compile_options(-fno-sanitize=pointer-overflow)
endif()

include(cmake/dependencies.cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/((cli|remote|mpi)/[^/]*|convert/([^/]*/)?[^/]*)$")
add_library(hansa_core OBJECT ${core_sources})
target_include_directories(hansa_core PUBLIC include src)
target_link_libraries(hansa_core PUBLIC hansa_dependencies)

# A folder with build steps of its own describes them in its build.cmake.
file(GLOB folder_steps CONFIGURE_DEPENDS src/*/build.cmake)
foreach(steps ${folder_steps})
  include(${steps})
endforeach()

add_library(hansa_shared SHARED)
add_library(hansa_static STATIC)
foreach(library hansa_shared hansa_static)
  target_include_directories(${library} INTERFACE include)
  target_link_libraries(${library} PRIVATE hansa_core)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME hansa)
endforeach()
# Programs keep working with every later release, so the soname never changes.
set_target_properties(hansa_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(hansa ${cli_sources})
target_include_directories(hansa PRIVATE src)
target_link_libraries(hansa PRIVATE hansa_static)
if(HANSA_SANITIZE)
  # The sanitizers' tables hold half a million pointers, which each start would have to relocate.
  target_link_options(hansa PRIVATE -no-pie)
endif()

include(cmake/install.cmake)
include(cmake/modules.cmake)
include(cmake/converter.cmake)
include(cmake/python.cmake)
if(HANSA_TESTS)
  include(tests/build.cmake)
endif()
