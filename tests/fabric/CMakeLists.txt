# The simulations spend most of their time in the model, so it is optimised in every build type.
file(GLOB model_sources CONFIGURE_DEPENDS model/*.cc)
add_library(fabric_model STATIC ${model_sources})
target_link_libraries(fabric_model PUBLIC spark_include)
target_compile_options(fabric_model PRIVATE -O1)

file(GLOB world_sources CONFIGURE_DEPENDS world/*.cc)
add_library(fabric_world STATIC ${world_sources})
target_link_libraries(fabric_world PUBLIC fabric_model spark_topology)
target_compile_options(fabric_world PRIVATE -O1)

file(GLOB dropin_sources CONFIGURE_DEPENDS dropin/*.cc)
set(dropin_exports ${CMAKE_CURRENT_SOURCE_DIR}/dropin/exports.map)
add_library(fabric_dropin SHARED ${dropin_sources})
target_link_libraries(fabric_dropin PRIVATE fabric_model)
target_compile_options(fabric_dropin PRIVATE -O1)
# It stays loaded so that its counters outlive the plugin's use of it.
target_link_options(fabric_dropin PRIVATE LINKER:--version-script=${dropin_exports} LINKER:-z,nodelete)
set_target_properties(fabric_dropin PROPERTIES
  OUTPUT_NAME ibverbs SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/fabric LINK_DEPENDS ${dropin_exports})

file(GLOB world_tests CONFIGURE_DEPENDS world/tests/*.cc)
spark_test(fabric_world_test LABEL fabric SOURCES ${world_tests} LIBRARIES fabric_world)

add_subdirectory(engine)
