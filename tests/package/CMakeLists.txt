if(NOT SPARK_COMMAND)
  return()
endif()

# The packages, and what lets their binaries load in any image. `roots` holds the slow checks; see docs/dev/rigs.md.

# package_test(NAME SCRIPT ARGUMENT... [NEEDS target...])
function(package_test name script)
  spark_command_test(${name} LABEL unit COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
endfunction()

package_test(DockerArgs.FromEveryLayout docker_args_test
  $<TARGET_FILE:spark-net> ${CMAKE_SYSTEM_PROCESSOR} ${CMAKE_CROSSCOMPILING_EMULATOR})

# A sanitized binary needs its sanitizer's libraries.
if(SPARK_SANITIZE)
  return()
endif()

package_test(Packages.RefuseWhatWouldNotLoad check_binary_test ${CMAKE_C_COMPILER})
# Unoptimised, the library is too large to be packed.
if(CMAKE_BUILD_TYPE MATCHES Rel AND CMAKE_INSTALL_LIBDIR STREQUAL lib)
  package_test(Packages.HoldPortableBinariesOfOneVersion packages_test
    ${CMAKE_BINARY_DIR} ${PROJECT_VERSION} ${CMAKE_SYSTEM_PROCESSOR} ${CMAKE_CROSSCOMPILING_EMULATOR}
    NEEDS nccl-net-spark spark-net)
endif()

add_executable(glibc_compat_test glibc_compat_test.c)
target_link_libraries(glibc_compat_test PRIVATE spark_glibc_compat)
spark_command_test(Packages.StandInForNewerGlibc LABEL unit COMMAND glibc_compat_test)

if(NOT CMAKE_CROSSCOMPILING)
  foreach(check IN ITEMS clone packages loading arm64 debian13)
    spark_command_test(Roots.${check} LABEL roots TIER full TIMEOUT 3600
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/roots ${check} PROPERTIES SKIP_RETURN_CODE 77 RUN_SERIAL ON)
  endforeach()
endif()
