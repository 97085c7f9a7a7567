if(NOT SPARK_COMMAND)
  return()
endif()

find_package(Python3 3.10 COMPONENTS Interpreter)

# They test shell scripts, and run little of our C++ for a sanitizer to check.
if(SPARK_SANITIZE)
  set(tier full)
endif()

foreach(suite compare launchers netplan other_launchers recipes)
  if(Python3_FOUND)
    set(command Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${suite}_test.py)
  else()
    set(command sh -c "echo 'These tests need python3.' && exit 77")
  endif()
  spark_command_test(Examples.${suite} LABEL unit TIER ${tier} COMMAND ${command}
    PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT SPARK_NET_COMMAND=$<TARGET_FILE:spark-net>)
endforeach()
