add_library(fault_support STATIC checkpoint_loop.cpp fault_test.cpp hosts.cpp)
target_link_libraries(fault_support PUBLIC test_support)
target_compile_options(fault_support PRIVATE -O0)
set_target_properties(fault_support PROPERTIES UNITY_BUILD ON)

add_black_box_program(fault_tests
  restart_test.cpp conflict_test.cpp full_disk_test.cpp damage_test.cpp shutdown_test.cpp
  kill_rounds_test.cpp recover_test.cpp partner_test.cpp shared_stage_test.cpp launch_test.cpp
  numbered_files_test.cpp)
target_link_libraries(fault_tests PRIVATE fault_support)
gtest_discover_tests(fault_tests NO_PRETTY_VALUES PROPERTIES LABELS faults TIMEOUT 300)

# These spend their time waiting out warren's timeouts. ctest would give each a processor for that,
# so they run all at once, as one test.
add_black_box_program(timeout_tests
  silence_test.cpp lost_node_test.cpp partition_test.cpp deadline_test.cpp)
target_link_libraries(timeout_tests PRIVATE fault_support)
add_test(NAME Timeouts COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run-together $<TARGET_FILE:timeout_tests>)
set_tests_properties(Timeouts PROPERTIES LABELS faults COST 30 TIMEOUT 300)
