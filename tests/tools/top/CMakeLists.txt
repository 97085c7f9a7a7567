spark_test(top_test LABEL fabric SOURCES frame_test.cc top_test.cc LIBRARIES spark_tools fabric_job)
target_compile_definitions(top_test PRIVATE SPARK_NET_COMMAND="$<TARGET_FILE:spark-net>")
add_dependencies(top_test spark-net)
