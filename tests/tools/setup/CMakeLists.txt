spark_test(setup_test LABEL unit SOURCES host_test.cc plan_test.cc LIBRARIES spark_tools test_support)
target_compile_definitions(setup_test PRIVATE SETUP_TEST_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
