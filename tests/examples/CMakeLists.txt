find_package(Python3 3.10 COMPONENTS Interpreter)

foreach(suite compare launchers netplan recipes)
  if(Python3_FOUND)
    add_test(NAME Examples.${suite} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${suite}_test.py)
  else()
    add_test(NAME Examples.${suite} COMMAND sh -c "echo 'These tests need python3.'; exit 77")
  endif()
  set_tests_properties(Examples.${suite} PROPERTIES
    LABELS unit TIMEOUT 120 SKIP_RETURN_CODE 77 ENVIRONMENT SPARK_NET_COMMAND=$<TARGET_FILE:spark-net>)
endforeach()
