add_library(warren_sim STATIC)
add_folder(warren_sim .
  calls.cpp checkpoint_loop.cpp client_data.cpp client_names.cpp coordinator_host.cpp faults.cpp
  global_check.cpp history.cpp model.cpp node_host.cpp numbered_files.cpp plan.cpp planted_mover.cpp
  random_calls.cpp same_state.cpp shared_log.cpp simulation.cpp storage.cpp wires.cpp world.cpp)
# Clang 14 cannot compile a coroutine with this one check of UBSan's. The flag must follow those
# that the libraries hand down, so it is handed down too.
add_library(with_coroutines INTERFACE)
target_compile_options(with_coroutines INTERFACE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
target_link_libraries(warren_sim PUBLIC warren_coordinator warren_fs warren_mover with_coroutines)
# GCC takes the files of one unit for headers, whose coroutines must not hold private types.
target_compile_options(warren_sim PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_precompile_headers(warren_sim REUSE_FROM warren_common)

add_executable(simulate main.cpp)
target_link_libraries(simulate PRIVATE warren_sim CLI11::CLI11)

add_executable(simulation_tests scenario_test.cpp simulation_test.cpp)
target_link_libraries(simulation_tests PRIVATE warren_sim GTest::gtest_main)
gtest_discover_tests(simulation_tests NO_PRETTY_VALUES
                     PROPERTIES LABELS simulation TIMEOUT 120)
