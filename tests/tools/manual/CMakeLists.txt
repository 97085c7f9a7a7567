find_package(Python3 3.10 COMPONENTS Interpreter)

if(Python3_FOUND)
  set(command Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/manual_test.py)
else()
  set(command sh -c "echo 'This test needs python3.' && exit 77")
endif()
spark_command_test(Manual.HasWorkingLinksAndCommandsAndIsShort LABEL unit COMMAND ${command}
  PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT SPARK_NET_COMMAND=$<TARGET_FILE:spark-net>)
