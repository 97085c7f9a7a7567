# The simulations spend most of their time in these two, so they are optimised in every build type.
file(GLOB model_sources CONFIGURE_DEPENDS model/*.cc)
add_library(fabric_model STATIC ${model_sources})
target_link_libraries(fabric_model PUBLIC spark_include)
target_compile_options(fabric_model PRIVATE -O1)

file(GLOB world_sources CONFIGURE_DEPENDS world/*.cc)
add_library(fabric_world STATIC ${world_sources})
target_link_libraries(fabric_world PUBLIC fabric_model)
target_compile_options(fabric_world PRIVATE -O1)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/engine/CMakeLists.txt)
  add_subdirectory(engine)
endif()
