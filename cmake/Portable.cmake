# The library and the command are mounted into images that are older than the host that built them.

add_library(spark_glibc_compat OBJECT ${PROJECT_SOURCE_DIR}/packaging/glibc_compat.c)
set_target_properties(spark_glibc_compat PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF)
target_compile_options(spark_glibc_compat PRIVATE -ffunction-sections)

# For the library alone: it lets the static C++ runtime throw when no memory is left.
add_library(spark_exception_memory OBJECT
  ${PROJECT_SOURCE_DIR}/packaging/exception_reserve.c ${PROJECT_SOURCE_DIR}/packaging/exception_state.c)
target_link_options(spark_exception_memory INTERFACE
  LINKER:--wrap=malloc,--wrap=__cxa_get_globals,--wrap=__cxa_get_globals_fast)

# spark_portable(TARGET): it needs nothing but glibc 2.35. Sanitizers need the shared C++ runtime, and are left alone.
function(spark_portable target)
  if(NOT SPARK_SANITIZE)
    target_link_libraries(${target} PRIVATE spark_glibc_compat)
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc
      LINKER:--no-undefined,--gc-sections,--as-needed LINKER:-z,relro,-z,now)
  endif()
endfunction()
