include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS hansa hansa_shared hansa_static)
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
