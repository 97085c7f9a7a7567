# The shipped library over the real libibverbs and libmlx5. See README.md.

# The shim replaces calls that a sanitizer replaces too.
if(SPARK_SANITIZE)
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
spark_test(mlx5_test LABEL mlx5 SOURCES ${sources} LIBRARIES layouts net_driver spark_transport)
target_compile_definitions(mlx5_test PRIVATE SPARK_PLUGIN_LIBRARY="$<TARGET_FILE:nccl-net-spark>")
add_dependencies(mlx5_test nccl-net-spark)
