include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# If CMake is to change a run path as it installs, it leaves an empty entry in the built file. To the
# loader that is the working folder, whose files would then be run. So no run path is changed.
function(install_as_built target run_path)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${run_path}"
                        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} ${ARGN})
endfunction()

# The modules and the converter are beside a build, and in lib/hansa once installed. So the program
# is linked again to be installed.
install(TARGETS hansa_static)
install_as_built(hansa_shared "$ORIGIN;$ORIGIN/hansa")
if(NOT HANSA_SANITIZE)
  add_executable(hansa_installed ${cli_sources})
  target_include_directories(hansa_installed PRIVATE src)
  target_link_libraries(hansa_installed PRIVATE hansa_static)
  set_target_properties(hansa_installed PROPERTIES OUTPUT_NAME hansa RUNTIME_OUTPUT_DIRECTORY installed)
  add_dependencies(hansa hansa_installed)
  file(RELATIVE_PATH bin_to_lib /${CMAKE_INSTALL_BINDIR} /${CMAKE_INSTALL_LIBDIR})
  install_as_built(hansa_installed "$ORIGIN/${bin_to_lib}/hansa")
endif()
install(FILES include/hansa.h TYPE INCLUDE)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)

if(NOT CMAKE_CROSSCOMPILING AND NOT HANSA_SANITIZE)
  add_custom_command(TARGET hansa POST_BUILD COMMAND hansa --man-page > hansa.1
                     COMMAND hansa --bash-completion > hansa.bash)
  install(FILES ${PROJECT_BINARY_DIR}/hansa.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${PROJECT_BINARY_DIR}/hansa.bash RENAME hansa
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()

# Both descriptions find their files from where they are, so an installed tree can move.
set(description_folder ${CMAKE_INSTALL_LIBDIR}/cmake/hansa)
file(RELATIVE_PATH pkgconfig_to_prefix /prefix/${CMAKE_INSTALL_LIBDIR}/pkgconfig /prefix)
list(JOIN HANSA_PACKAGES " " package_names)
configure_file(cmake/hansa.pc.in hansa.pc @ONLY)
configure_package_config_file(cmake/hansa-config.cmake.in hansa-config.cmake
                              INSTALL_DESTINATION ${description_folder})
write_basic_package_version_file(hansa-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/hansa.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${PROJECT_BINARY_DIR}/hansa-config.cmake
              ${PROJECT_BINARY_DIR}/hansa-config-version.cmake DESTINATION ${description_folder})
