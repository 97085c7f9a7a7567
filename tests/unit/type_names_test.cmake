# cmake -DROOT=FOLDER -P this: no two headers of the product define a type of the same name.
# They would compile apart, and the linker would then keep the inline members of only one.
cmake_minimum_required(VERSION 3.22)

file(GLOB_RECURSE headers RELATIVE ${ROOT} ${ROOT}/include/*.h ${ROOT}/settings/*.h ${ROOT}/topology/*.h
  ${ROOT}/transport/*.h ${ROOT}/plugin/*.h ${ROOT}/tools/*.h)
foreach(header IN LISTS headers)
  file(READ ${ROOT}/${header} text)
  string(REGEX MATCH "\nnamespace [a-z:]+" space "${text}")
  string(MAKE_C_IDENTIFIER "${space}" space)
  string(REGEX MATCHALL "\n(struct|class|enum class|enum) [A-Za-z0-9]+ [^;{]*{" definitions "${text}")
  foreach(definition IN LISTS definitions)
    string(REGEX REPLACE "^\n(struct|class|enum class|enum) ([A-Za-z0-9]+).*" "\\2" name "${definition}")
    if(DEFINED home_of_${space}_${name})
      message(SEND_ERROR "${name} is defined in both ${home_of_${space}_${name}} and ${header}")
    endif()
    set(home_of_${space}_${name} ${header})
  endforeach()
endforeach()
if(NOT DEFINED home_of__namespace_spark_Engine)
  message(FATAL_ERROR "no definitions were found")
endif()
