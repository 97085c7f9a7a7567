add_library(net_driver STATIC net_driver.cc)
target_link_libraries(net_driver PUBLIC spark_include)
