add_library(layouts STATIC layouts.cc)
target_link_libraries(layouts PUBLIC spark_include)
target_compile_options(layouts PRIVATE -O0)
