add_executable(layout_unit_tests nodemap_table_test.cpp gate_test.cpp directive_text_test.cpp)
target_link_libraries(layout_unit_tests PRIVATE
  warren_coordinator warren_directives warren_fs warren_mover GTest::gtest_main)
target_precompile_headers(layout_unit_tests REUSE_FROM warren_common)
gtest_discover_tests(layout_unit_tests NO_PRETTY_VALUES PROPERTIES LABELS layout TIMEOUT 60)

add_black_box_program(layout_tests per_node_test.cpp nodemap_test.cpp directive_test.cpp)
target_link_libraries(layout_tests PRIVATE fault_support)
gtest_discover_tests(layout_tests NO_PRETTY_VALUES PROPERTIES LABELS layout TIMEOUT 300)

# The gate refuses what it does not know, so whatever an ordinary mount does is tried through it.
add_test(NAME ConfinedFilesystem COMMAND system_tests --gtest_brief=1
  --gtest_filter=NamespaceTest.*:AttributeTest.*:DataTest.*:LockTest.*)
set_tests_properties(ConfinedFilesystem PROPERTIES LABELS layout TIMEOUT 300 ENVIRONMENT
  "WARREN_BINARY=${CMAKE_CURRENT_SOURCE_DIR}/confined-warren;REAL_WARREN=$<TARGET_FILE:warren>")
