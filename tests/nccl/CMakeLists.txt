# Real NCCL on a model of a GB10. See README.md.

# The GPU and its root port as sysfs shows them, on a placeholder PCIe link.
set(root_port ${CMAKE_CURRENT_BINARY_DIR}/sysfs/pci000f:00/000f:00:00.0)
set(gpu ${root_port}/000f:01:00.0)
foreach(device IN ITEMS ${root_port} ${gpu})
  file(WRITE ${device}/max_link_speed "2.5 GT/s PCIe\n")
  file(WRITE ${device}/max_link_width "16\n")
endforeach()
file(WRITE ${gpu}/class "0x030000\n")
file(WRITE ${gpu}/vendor "0x10de\n")
file(WRITE ${gpu}/numa_node "0\n")

add_library(nccl_standin_nvml SHARED EXCLUDE_FROM_ALL standin/nvml.cc)
set_target_properties(nccl_standin_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1 CXX_VISIBILITY_PRESET default)

file(GLOB standin_sources CONFIGURE_DEPENDS standin/*.cc)
list(FILTER standin_sources EXCLUDE REGEX "/nvml\\.cc$")
add_library(nccl_standin STATIC EXCLUDE_FROM_ALL ${standin_sources})
add_dependencies(nccl_standin nccl_standin_nvml)
target_link_libraries(nccl_standin PUBLIC spark_include)
# Optimised in any build, because the lab runs it on an emulated CPU.
target_compile_options(nccl_standin PUBLIC -O1)
set_property(SOURCE standin/library.cc PROPERTY COMPILE_DEFINITIONS
  STANDIN_TOPOLOGY="${CMAKE_CURRENT_SOURCE_DIR}/standin/gb10.xml"
  STANDIN_NVML="$<TARGET_FILE:nccl_standin_nvml>"
  STANDIN_GPU_SYSFS="${gpu}")

file(GLOB rank_sources CONFIGURE_DEPENDS rank/*.cc)
add_executable(nccl_rank EXCLUDE_FROM_ALL ${rank_sources})
set_target_properties(nccl_rank PROPERTIES OUTPUT_NAME nccl-rank)
target_link_libraries(nccl_rank PRIVATE nccl_standin)
# A packaged libnccl brings a newer libstdc++, which it gets only if the system's is not loaded first.
target_link_options(nccl_rank PRIVATE -static-libstdc++ -static-libgcc)
