find_package(CLI11 2 CONFIG)
find_package(nlohmann_json 3.10 CONFIG)
find_path(HWLOC_INCLUDE_DIR hwloc.h)
if(NOT CLI11_FOUND OR NOT nlohmann_json_FOUND OR NOT HWLOC_INCLUDE_DIR)
  message(FATAL_ERROR "The spark-net command needs CLI11, nlohmann/json and hwloc's headers. Install libcli11-dev, "
    "nlohmann-json3-dev and libhwloc-dev, or build the library alone with -DSPARK_COMMAND=OFF -DBUILD_TESTING=OFF.")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.cc)
add_library(spark_tools STATIC ${sources})
target_link_libraries(spark_tools PUBLIC spark_transport spark_settings nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# hwloc is opened at run time, since many images lack it.
target_include_directories(spark_tools SYSTEM PRIVATE ${HWLOC_INCLUDE_DIR})

add_executable(spark-net main.cc)
target_link_libraries(spark-net PRIVATE spark_tools CLI11::CLI11)
set_target_properties(spark-net PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
spark_portable(spark-net)
