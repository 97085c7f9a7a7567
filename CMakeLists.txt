cmake_minimum_required(VERSION 3.22)
project(spark-net VERSION 0.2.0 LANGUAGES C CXX)

include(CTest)
include(cmake/Options.cmake)
include(cmake/Portable.cmake)

add_subdirectory(include)
add_subdirectory(settings)
add_subdirectory(topology)
add_subdirectory(transport)
add_subdirectory(collective)
add_subdirectory(plugin)
if(SPARK_COMMAND)
  add_subdirectory(tools)
endif()
# The CUDA toolkit that it would find is the host's.
if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(examples)
endif()

include(cmake/Install.cmake)

if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
