add_library(warren_fuzz STATIC
  coordinator_target.cpp frames.cpp journal_target.cpp node_target.cpp stage_target.cpp)
target_link_libraries(warren_fuzz PUBLIC warren_sim)
target_precompile_headers(warren_fuzz REUSE_FROM warren_common)

add_executable(fuzz_tests corpus_test.cpp)
target_link_libraries(fuzz_tests PRIVATE warren_fuzz GTest::gtest_main)
gtest_discover_tests(fuzz_tests PROPERTIES LABELS fuzz TIMEOUT 120)

if(WARREN_FUZZ)
  foreach(name coordinator journal node stage)
    add_executable(fuzz_${name} libfuzzer_main.cpp)
    target_compile_definitions(fuzz_${name} PRIVATE WARREN_FUZZ_TARGET=${name}_target)
    target_link_libraries(fuzz_${name} PRIVATE warren_fuzz -fsanitize=fuzzer)
  endforeach()
else()
  # Compiled in every build, so that it is checked and linted in every build.
  add_library(libfuzzer_main OBJECT libfuzzer_main.cpp)
  target_compile_definitions(libfuzzer_main PRIVATE WARREN_FUZZ_TARGET=stage_target)
  target_link_libraries(libfuzzer_main PRIVATE warren_fuzz)
endif()
