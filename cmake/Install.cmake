# What `cmake --install` and the packages hold, and the uninstall target.

include(GNUInstallDirs)

# Under its SONAME alone. As libnccl-net.so it would be loaded by jobs that never asked for it.
install(TARGETS nccl-net-spark)

if(SPARK_COMMAND)
  install(TARGETS spark-net)
  configure_file(docs/spark-net.1 spark-net.1 @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/spark-net.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

install(FILES README.md LICENSE TYPE DOC)
# Not with the checkout's permissions, which follow the umask of whoever cloned it.
install(DIRECTORY docs examples TYPE DOC
  REGEX "/(compare|launch|serve)$"
    PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE
  PATTERN CMakeLists.txt EXCLUDE PATTERN spark-net.1 EXCLUDE PATTERN __pycache__ EXCLUDE)

add_custom_target(uninstall VERBATIM COMMAND ${CMAKE_COMMAND}
  -DMANIFEST=${CMAKE_BINARY_DIR}/install_manifest.txt -P ${CMAKE_CURRENT_LIST_DIR}/Uninstall.cmake)
