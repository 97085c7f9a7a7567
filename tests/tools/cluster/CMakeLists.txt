spark_test(cluster_test LABEL unit LIBRARIES spark_tools
  SOURCES judge_agreement_test.cc judge_bootstrap_test.cc judge_cabling_test.cc judge_links_test.cc speed_test.cc
    parts_test.cc)

spark_test(cluster_command_test LABEL fabric SOURCES command_test.cc LIBRARIES spark_tools test_support)
target_compile_definitions(cluster_command_test PRIVATE
  SPARK_NET_COMMAND="$<TARGET_FILE:spark-net>"
  SPARK_FABRIC_FOLDER="$<TARGET_FILE_DIR:fabric_dropin>"
  SPARK_STAND_IN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
add_dependencies(cluster_command_test spark-net fabric_dropin)
