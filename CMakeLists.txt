cmake_minimum_required(VERSION 3.22)
project(spark-net VERSION 0.1.0 LANGUAGES C CXX)

include(CTest)
include(cmake/Options.cmake)

add_subdirectory(include)
add_subdirectory(settings)
add_subdirectory(topology)
add_subdirectory(transport)
add_subdirectory(plugin)
add_subdirectory(examples)

if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
