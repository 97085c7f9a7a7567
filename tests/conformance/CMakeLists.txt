find_library(SPARK_VERBS_LIBRARY ibverbs REQUIRED)

spark_test_program(verbs_conformance SOURCES endpoint.cc verbs_test.cc LIBRARIES ${SPARK_VERBS_LIBRARY})
add_dependencies(verbs_conformance fabric_dropin)

set(scratch ${CMAKE_CURRENT_BINARY_DIR}/scratch)
file(MAKE_DIRECTORY ${scratch})
add_test(NAME VerbsConformance.OnTheFabric
  COMMAND ${CMAKE_COMMAND} -E env LD_LIBRARY_PATH=$<TARGET_FILE_DIR:fabric_dropin> SPARK_FABRIC_DIR=${scratch}
          SPARK_CONFORMANCE_DEVICES=rocep1s0f0,roceP2p1s0f0 $<TARGET_FILE:verbs_conformance>)
set_tests_properties(VerbsConformance.OnTheFabric PROPERTIES LABELS fabric TIMEOUT 120)
