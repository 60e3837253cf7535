# The Python package, with the library, the programs and the modules in hansa/native. pip installs
# this component into the wheel, and `make test` into the build folder.
set(python_component COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY python/ DESTINATION . ${python_component} PATTERN __pycache__ EXCLUDE)
install(FILES include/hansa.h include/hansa_engine.h DESTINATION hansa/native ${python_component})
# A wheel holds no links, so the library goes under its plain name. As built, each file looks for
# the modules beside itself.
install(PROGRAMS $<TARGET_FILE:hansa_shared> DESTINATION hansa/native RENAME libhansa.so
        ${python_component})
install(PROGRAMS $<TARGET_FILE:hansa> $<TARGET_FILE:hansa-convert> DESTINATION hansa/native
        ${python_component})
# The command line again, for the package to run with its engine. The library is loaded by then.
add_library(hansa-cli MODULE ${cli_sources})
target_include_directories(hansa-cli PRIVATE include src)
add_dependencies(hansa_modules hansa-cli)
foreach(module hansa-cli hansa-grpc hansa-mpi)
  if(TARGET ${module})
    install(PROGRAMS $<TARGET_FILE:${module}> DESTINATION hansa/native ${python_component})
  endif()
endforeach()
# Messages name the manual's pages, and whoever is given a wheel may have no source.
if(SKBUILD)
  set(manual DESTINATION ${SKBUILD_DATA_DIR}/share/doc/hansa ${python_component})
  install(FILES README.md CHANGELOG.md ${manual})
  install(DIRECTORY docs examples ${manual} PATTERN __pycache__ EXCLUDE)
endif()
