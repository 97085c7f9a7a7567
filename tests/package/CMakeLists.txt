# The packages, and what lets their binaries load in any image. `roots` holds the slow checks; see docs/installing.md.

# package_test(NAME SCRIPT ARGUMENT...)
function(package_test name script)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 120)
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
    ${CMAKE_BINARY_DIR} ${PROJECT_VERSION} ${CMAKE_SYSTEM_PROCESSOR} ${CMAKE_CROSSCOMPILING_EMULATOR})
endif()

add_executable(glibc_compat_test glibc_compat_test.c)
target_link_libraries(glibc_compat_test PRIVATE spark_glibc_compat)
add_test(NAME Packages.StandInForNewerGlibc COMMAND glibc_compat_test)
set_tests_properties(Packages.StandInForNewerGlibc PROPERTIES LABELS unit)
