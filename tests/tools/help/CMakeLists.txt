add_test(NAME Help.AndManPageCoverEveryCommand
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/help_test $<TARGET_FILE:spark-net> ${PROJECT_SOURCE_DIR}/docs/spark-net.1)
set_tests_properties(Help.AndManPageCoverEveryCommand PROPERTIES LABELS unit)
