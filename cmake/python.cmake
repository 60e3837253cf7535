# The Python package, with the library, the programs and the gRPC module in hansa/native. pip installs
# this component into the wheel, and `make test` into the build folder.
set(python_component COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY python/ DESTINATION . ${python_component} PATTERN __pycache__ EXCLUDE)
install(FILES include/hansa.h DESTINATION hansa/native ${python_component})
# A wheel holds no links, so the library goes under its plain name. As built, each file looks for
# the modules beside itself.
install(PROGRAMS $<TARGET_FILE:hansa_shared> DESTINATION hansa/native RENAME libhansa.so
        ${python_component})
install(PROGRAMS $<TARGET_FILE:hansa> $<TARGET_FILE:hansa-convert> DESTINATION hansa/native
        ${python_component})
if(TARGET hansa-grpc)
  install(PROGRAMS $<TARGET_FILE:hansa-grpc> DESTINATION hansa/native ${python_component})
endif()
