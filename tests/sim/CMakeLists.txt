set(sources
  calls.cpp checkpoint_loop.cpp client_data.cpp client_names.cpp coordinator_host.cpp faults.cpp
  global_check.cpp history.cpp model.cpp node_host.cpp plan.cpp planted_mover.cpp random_calls.cpp
  same_state.cpp shared_log.cpp simulation.cpp storage.cpp wires.cpp world.cpp)
add_library(warren_sim STATIC ${sources})
# Clang 14 cannot compile a coroutine with this one check of UBSan's.
set_source_files_properties(${sources} scenario_test.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
target_include_directories(warren_sim PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(warren_sim PUBLIC warren_coordinator warren_fs warren_mover)
target_precompile_headers(warren_sim REUSE_FROM warren_common)

add_executable(simulate main.cpp)
target_link_libraries(simulate PRIVATE warren_sim CLI11::CLI11)

add_executable(simulation_tests scenario_test.cpp simulation_test.cpp)
target_link_libraries(simulation_tests PRIVATE warren_sim GTest::gtest_main)
gtest_discover_tests(simulation_tests NO_PRETTY_VALUES
                     PROPERTIES LABELS simulation TIMEOUT 120)
