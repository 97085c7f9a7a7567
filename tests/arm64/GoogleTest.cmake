# GoogleTest for a cross build, from the sources that libgtest-dev installs beside the host's libraries.
set(SPARK_GOOGLETEST /usr/src/googletest/googletest CACHE PATH "GoogleTest's sources")

add_library(gtest STATIC ${SPARK_GOOGLETEST}/src/gtest-all.cc)
target_include_directories(gtest SYSTEM PUBLIC ${SPARK_GOOGLETEST}/include PRIVATE ${SPARK_GOOGLETEST})
target_compile_options(gtest PRIVATE -O0 -w)
add_library(gtest_main STATIC ${SPARK_GOOGLETEST}/src/gtest_main.cc)
target_link_libraries(gtest_main PUBLIC gtest)
target_compile_options(gtest_main PRIVATE -O0 -w)

add_library(GTest::gtest ALIAS gtest)
add_library(GTest::gtest_main ALIAS gtest_main)
