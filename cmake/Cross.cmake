# A toolchain file that builds for arm64 on x86-64, and for x86-64 on arm64, with Debian's or Ubuntu's cross compiler.
# It needs no library of the other architecture: libibverbs and hwloc are opened at run time, and the host's headers
# for them serve both.

set(CMAKE_SYSTEM_NAME Linux)
cmake_host_system_information(RESULT spark_host QUERY OS_PLATFORM)
if(spark_host STREQUAL aarch64)
  set(CMAKE_SYSTEM_PROCESSOR x86_64)
else()
  set(CMAKE_SYSTEM_PROCESSOR aarch64)
endif()

set(spark_triplet ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
set(CMAKE_C_COMPILER ${spark_triplet}-gcc)
set(CMAKE_CXX_COMPILER ${spark_triplet}-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${CMAKE_SYSTEM_PROCESSOR} -L /usr/${spark_triplet})

# One header of hwloc's is filed under the host's architecture. Its neighbours there must stay out of sight.
set(spark_borrowed ${CMAKE_BINARY_DIR}/borrowed-headers)
file(MAKE_DIRECTORY ${spark_borrowed})
file(CREATE_LINK /usr/include/${spark_host}-linux-gnu/hwloc ${spark_borrowed}/hwloc SYMBOLIC)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${spark_borrowed})
