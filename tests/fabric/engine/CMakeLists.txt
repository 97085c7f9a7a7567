# The engine in the fabric's virtual world. The harness fills and checks every byte, so it is always optimised.
file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.cc)
add_library(engine_harness STATIC ${harness_sources})
target_link_libraries(engine_harness PUBLIC spark_transport spark_settings fabric_world layouts)
target_compile_options(engine_harness PRIVATE -O1)

file(GLOB engine_tests CONFIGURE_DEPENDS *_test.cc)
spark_test(engine_test LABEL fabric SOURCES ${engine_tests} LIBRARIES engine_harness)

add_executable(simulate simulate.cc)
target_link_libraries(simulate PRIVATE engine_harness)
if(SPARK_SANITIZE)
  set(seeds 100)
else()
  set(seeds 1000)
endif()
add_test(NAME Simulation.SeededFaults COMMAND simulate 1 ${seeds})
set_tests_properties(Simulation.SeededFaults PROPERTIES LABELS fabric TIMEOUT 600)
