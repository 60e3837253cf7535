# The program that reads workbooks, JSON and the files of Stata, SPSS and SAS. Only it links their
# libraries. It takes the little that it needs of the core from the static library.
file(GLOB_RECURSE converter_sources CONFIGURE_DEPENDS src/convert/*.c)
list(FILTER converter_sources EXCLUDE REGEX "/main\\.c$")
add_library(hansa_converter OBJECT ${converter_sources})
target_include_directories(hansa_converter PUBLIC include src)
target_link_libraries(hansa_converter PUBLIC hansa_dependencies hansa_converter_dependencies)

add_executable(hansa-convert src/convert/main.c)
target_link_libraries(hansa-convert PRIVATE hansa_converter hansa_static)
target_link_options(hansa-convert PRIVATE LINKER:--as-needed)
if(HANSA_SANITIZE)
  target_compile_definitions(hansa-convert PRIVATE HANSA_SANITIZED)
endif()
add_dependencies(hansa hansa-convert)
add_dependencies(hansa_shared hansa-convert)
install_as_built(hansa-convert "" DESTINATION ${CMAKE_INSTALL_LIBDIR}/hansa)
