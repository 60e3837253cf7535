# Each module is built if its libraries are there. It takes the little that it needs of the core
# from the static library, so the core never links it.
add_custom_target(hansa_modules ALL)

function(add_module name folder)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${ARGN})
  if(NOT ${name}_FOUND)
    return()
  endif()
  file(GLOB sources CONFIGURE_DEPENDS src/${folder}/*.c)
  add_library(hansa-${name} MODULE ${sources})
  target_include_directories(hansa-${name} PRIVATE src)
  target_link_libraries(hansa-${name} PRIVATE hansa_static hansa_dependencies PkgConfig::${name})
  target_link_options(hansa-${name} PRIVATE LINKER:--as-needed LINKER:--exclude-libs,ALL)
  install_as_built(hansa-${name} "" DESTINATION ${CMAKE_INSTALL_LIBDIR}/hansa)
  add_dependencies(hansa_modules hansa-${name})
endfunction()

add_module(grpc remote grpc libcrypto>=3)
add_module(mpi mpi ompi-c)

# dlopen finds them beside the program. A sanitizer's dlopen heeds only the older kind of search path.
set_target_properties(hansa PROPERTIES BUILD_RPATH "$ORIGIN")
target_link_options(hansa PRIVATE LINKER:--disable-new-dtags)
