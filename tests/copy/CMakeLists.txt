add_executable(copy_unit_tests queue_test.cpp)
target_link_libraries(copy_unit_tests PRIVATE warren_copy GTest::gtest_main)
target_precompile_headers(copy_unit_tests REUSE_FROM warren_common)
gtest_discover_tests(copy_unit_tests NO_PRETTY_VALUES PROPERTIES LABELS copy TIMEOUT 60)

add_black_box_program(copy_tests
  copy_test.cpp cp_test.cpp random_tree.cpp reports_test.cpp sync_test.cpp team_test.cpp)
target_link_libraries(copy_tests PRIVATE nlohmann_json::nlohmann_json)
gtest_discover_tests(copy_tests NO_PRETTY_VALUES PROPERTIES LABELS copy TIMEOUT 300)
