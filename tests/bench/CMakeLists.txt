# The benchmark, which scripts/bench builds and runs, and the tests of what it relies on. See docs/dev/measurements.md.

# These replace malloc and forbid system calls, and a sanitizer needs both for itself.
if(SPARK_SANITIZE)
  return()
endif()

add_library(bench_proxy STATIC proxy.cc)
target_link_libraries(bench_proxy PUBLIC test_support)
add_library(bench_virtual_pair STATIC virtual_all_reduce.cc virtual_job.cc virtual_pair.cc)
target_link_libraries(bench_virtual_pair PUBLIC bench_proxy engine_harness)

spark_test(bench_facts_test LABEL fabric SOURCES facts_test.cc LIBRARIES bench_virtual_pair
  SLOW_EMULATED Weights.*
  NOT_EMULATED DataPath.MakesNoSystemCall)  # qemu-user has no seccomp
spark_test(bench_profile_test LABEL unit SOURCES profile_test.cc run/profile.cc LIBRARIES test_support)

find_package(benchmark QUIET)
find_path(CALLGRIND_INCLUDE_DIR valgrind/callgrind.h)
if(NOT benchmark_FOUND OR NOT CALLGRIND_INCLUDE_DIR OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  return()
endif()

add_executable(bench_loops EXCLUDE_FROM_ALL loops.cc)
target_link_libraries(bench_loops PRIVATE spark_collective benchmark::benchmark)

file(GLOB rank_sources CONFIGURE_DEPENDS rank/*.cc)
add_executable(bench_rank EXCLUDE_FROM_ALL ${rank_sources})
target_link_libraries(bench_rank PRIVATE bench_proxy net_driver nccl_sysfs)
# A packaged libnccl brings a newer libstdc++, which it gets only if the system's is not loaded first.
target_link_options(bench_rank PRIVATE -static-libstdc++ -static-libgcc)

file(GLOB run_sources CONFIGURE_DEPENDS run/*.cc)
add_executable(bench EXCLUDE_FROM_ALL ${run_sources})
target_link_libraries(bench PRIVATE bench_virtual_pair lab_rig test_support)
target_compile_options(bench PRIVATE -O0)
target_compile_definitions(bench PRIVATE
  BENCH_RANK="$<TARGET_FILE:bench_rank>"
  BENCH_NCCL_RANK="$<TARGET_FILE:nccl_rank>"
  BENCH_PLUGIN="$<TARGET_FILE:nccl-net-spark>"
  BENCH_FABRIC="$<TARGET_FILE_DIR:fabric_dropin>")
add_dependencies(bench bench_rank nccl_rank nccl-net-spark fabric_dropin)
