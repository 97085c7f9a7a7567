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

# Objects, since no program refers to what they define.
add_library(nccl_sysfs OBJECT EXCLUDE_FROM_ALL sysfs/sysfs.cc)
target_link_libraries(nccl_sysfs PRIVATE spark_include)
target_compile_definitions(nccl_sysfs PRIVATE STANDIN_GPU_SYSFS="${gpu}")
# It defines realpath, which fortified headers would define too.
target_compile_options(nccl_sysfs PRIVATE -U_FORTIFY_SOURCE)

add_library(nccl_standin_nvml SHARED EXCLUDE_FROM_ALL standin/nvml.cc)
set_target_properties(nccl_standin_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1 CXX_VISIBILITY_PRESET default)

add_subdirectory(ptx)

file(GLOB standin_sources CONFIGURE_DEPENDS standin/*.cc)
list(FILTER standin_sources EXCLUDE REGEX "/nvml\\.cc$")
add_library(nccl_standin STATIC EXCLUDE_FROM_ALL ${standin_sources})
add_dependencies(nccl_standin nccl_standin_nvml)
target_link_libraries(nccl_standin PUBLIC ptx PRIVATE test_support)
# Optimised in any build, because the lab runs it on an emulated CPU.
target_compile_options(nccl_standin PUBLIC -O1)
target_compile_definitions(nccl_standin PRIVATE
  STANDIN_TOPOLOGY="${CMAKE_CURRENT_SOURCE_DIR}/standin/gb10.xml"
  STANDIN_UNPACK="${CMAKE_CURRENT_SOURCE_DIR}/unpack"
  STANDIN_NVML="$<TARGET_FILE:nccl_standin_nvml>")

file(GLOB rank_sources CONFIGURE_DEPENDS rank/*.cc imitation/*.cc)
add_executable(nccl_rank EXCLUDE_FROM_ALL ${rank_sources})
set_target_properties(nccl_rank PROPERTIES OUTPUT_NAME nccl-rank)
target_link_libraries(nccl_rank PRIVATE nccl_standin nccl_sysfs)
# A packaged libnccl brings a newer libstdc++, which it gets only if the system's is not loaded first.
target_link_options(nccl_rank PRIVATE -static-libstdc++ -static-libgcc)

# It has the driver's name, because programs look for that to learn whether there is a GPU.
add_library(nccl_standin_preload SHARED EXCLUDE_FROM_ALL programs/preload.cc)
set_target_properties(nccl_standin_preload PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_link_libraries(nccl_standin_preload PRIVATE nccl_standin nccl_sysfs)
target_link_options(nccl_standin_preload PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)

# libnccl is not instrumented, so a sanitizer would have little to say about it that is true.
if(SPARK_SANITIZE)
  return()
endif()

add_library(nccl_job STATIC cases/job.cc)
add_dependencies(nccl_job nccl_rank nccl-net-spark fabric_dropin)
target_link_libraries(nccl_job PUBLIC test_support GTest::gtest)
target_compile_options(nccl_job PRIVATE -O0)
target_compile_definitions(nccl_job PRIVATE
  NCCL_RANK="$<TARGET_FILE:nccl_rank>"
  NCCL_PREPARE="${CMAKE_CURRENT_SOURCE_DIR}/prepare"
  BUILD_FOLDER="${CMAKE_BINARY_DIR}")

file(GLOB cases CONFIGURE_DEPENDS cases/*_test.cc)
if(NOT SPARK_COMMAND)
  list(FILTER cases EXCLUDE REGEX "/tune_test\\.cc$")
endif()
spark_test(nccl_tests LABEL nccl SOURCES ${cases} LIBRARIES nccl_job spark_settings TIMEOUT 1100 PROPERTIES PROCESSORS 2
  # What remains has every release and every number of ranks.
  FULL
    *On2Ranks/2_27 *On2Ranks/2_28 *On2Ranks/2_30 *On2Ranks/2_32
    *On3Ranks/2_26 *On3Ranks/2_28 *On3Ranks/2_29 *On3Ranks/2_32
    *On4Ranks/2_26 *On4Ranks/2_27 *On4Ranks/2_29 *On4Ranks/2_30
    *Shim*/2_2? *Shim*/2_30 *TreePat*/2_2?
    *RelayedInOrder.*/01?? *RelayedInOrder.*HaveMet/* Relayed.Trees* Relayed.ARingOfEight*
    *Profiled.*/2_26 *Profiled.*/2_28 *Profiled.*/2_29 *Profiled.*/2_30 *CollNet.TurnedOn*/2_2? *CollNet.ThatOne*/2_2? *CollNet.ThatOne*/2_30 *CollNet.*/2_26 *CollNet.*/2_29 CollNetJob.OnEight*
    Tune.OnFourRanks* Tune.ChecksTheLargest*)
add_dependencies(nccl_tests nccl-net-spark-other-table stand_in_other_tuner)
target_compile_definitions(nccl_tests PRIVATE
  OTHER_TABLE_PLUGIN="$<TARGET_FILE:nccl-net-spark-other-table>"
  OTHER_TUNER="$<TARGET_FILE:stand_in_other_tuner>")

if(SPARK_COMMAND)
  find_package(nlohmann_json 3.10 CONFIG REQUIRED)
  target_link_libraries(nccl_tests PRIVATE nlohmann_json::nlohmann_json)
  add_dependencies(nccl_tests spark-net nccl_standin_preload)
  target_compile_definitions(nccl_tests PRIVATE
    BUILD_FOLDER="${CMAKE_BINARY_DIR}"
    STAND_IN_SSH="${PROJECT_SOURCE_DIR}/tests/tools/cluster/stand-in-ssh"
    STAND_IN_PATH="${PROJECT_SOURCE_DIR}/tests/tools/cluster:${CMAKE_CURRENT_SOURCE_DIR}/cases/stand-in-docker")
endif()

if(TARGET all_reduce)
  add_executable(unknown_cuda_call programs/unknown_call.cc)
  target_link_libraries(unknown_cuda_call PRIVATE example_session)
  target_sources(nccl_tests PRIVATE programs/programs_test.cc)
  add_dependencies(nccl_tests nccl_standin_preload all_reduce unknown_cuda_call)
  target_compile_definitions(nccl_tests PRIVATE
    PRELOAD="$<TARGET_FILE:nccl_standin_preload>"
    EXAMPLE="$<TARGET_FILE:all_reduce>"
    UNKNOWN_CALL="$<TARGET_FILE:unknown_cuda_call>")
endif()
