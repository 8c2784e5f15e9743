find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(test_acl REQUIRED IMPORTED_TARGET libacl)

add_library(test_support STATIC
  compare.cpp files.cpp fixtures.cpp job.cpp loopback.cpp main.cpp process.cpp sandbox.cpp
  status.cpp wait.cpp)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_support
  PUBLIC GTest::gtest fmt::fmt Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::test_acl)
target_compile_options(test_support PRIVATE -O1)
set_target_properties(test_support PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# A test program that drives bin/warren. Such programs spend their time waiting, so they are built
# for a short compile: unoptimised, and with the headers read once.
function(add_black_box_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_support)
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
  add_dependencies(${name} interleave)
endfunction()
