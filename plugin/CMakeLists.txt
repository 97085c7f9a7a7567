spark_layer(spark_plugin spark_settings spark_collective)
# The table must stay an object of its own in the archive, so that a library can be linked with another.
set_source_files_properties(tuner_table.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# spark_plugin_library(NAME FOLDER TABLE): FOLDER/libnccl-net-spark.so, with the tuner's table from the source TABLE.
function(spark_plugin_library name folder table)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  add_library(${name} SHARED ${table})
  target_link_libraries(${name} PRIVATE spark_plugin)
  set_target_properties(${name} PROPERTIES
    OUTPUT_NAME nccl-net-spark LIBRARY_OUTPUT_DIRECTORY ${folder} LINK_DEPENDS ${exports})
  target_link_options(${name} PRIVATE
    # Nothing refers to the exported tables, so one symbol of each file draws it out of the archive.
    LINKER:--undefined=ncclNetPlugin_v8,--undefined=ncclCollNetPlugin_v10,--undefined=ncclTunerPlugin_v4
    LINKER:--version-script=${exports}
    # NCCL unloads its plugin between communicators, and 2.26 and 2.27 go on calling the tuner in it.
    LINKER:-z,nodelete)
  spark_portable(${name})
  if(NOT SPARK_SANITIZE)
    target_link_libraries(${name} PRIVATE spark_exception_memory)
  endif()
endfunction()

spark_plugin_library(nccl-net-spark ${CMAKE_BINARY_DIR} tuner_table.cc)
