# Generates C from proto/. It is built apart, so that our warnings and lint do not judge it.
find_program(PROTOC NAMES protoc-c protoc REQUIRED)
set(proto_output ${CMAKE_CURRENT_BINARY_DIR}/generated/proto)
file(MAKE_DIRECTORY ${proto_output})
file(GLOB proto_files CONFIGURE_DEPENDS proto/*.proto)

add_library(hansa_proto OBJECT)
foreach(path ${proto_files})
  get_filename_component(name ${path} NAME_WE)
  add_custom_command(
    OUTPUT ${proto_output}/${name}.pb-c.c ${proto_output}/${name}.pb-c.h
    COMMAND ${PROTOC} --proto_path=${PROJECT_SOURCE_DIR}/proto --c_out=${proto_output} ${path}
    DEPENDS ${proto_files})
  target_sources(hansa_proto PRIVATE ${proto_output}/${name}.pb-c.c)
endforeach()
target_compile_options(hansa_proto PRIVATE -w)
target_include_directories(hansa_proto SYSTEM PUBLIC ${proto_output})
target_link_libraries(hansa_proto PUBLIC PkgConfig::PACKAGES)

add_dependencies(hansa_core hansa_proto)
target_link_libraries(hansa_core PUBLIC hansa_proto)
target_sources(hansa_core INTERFACE $<TARGET_OBJECTS:hansa_proto>)
