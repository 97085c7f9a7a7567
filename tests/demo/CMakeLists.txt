add_executable(spark_demo demo.cc)
target_link_libraries(spark_demo PRIVATE fabric_job)

add_test(NAME Demo.Passes COMMAND spark_demo)
set_tests_properties(Demo.Passes PROPERTIES LABELS fabric TIMEOUT 120)
