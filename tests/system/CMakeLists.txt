add_black_box_program(system_tests
  commands_test.cpp run_test.cpp startup_errors_test.cpp privacy_test.cpp shared_file_test.cpp
  publish_order_test.cpp resources_test.cpp later_write_test.cpp
  data_test.cpp mapping_test.cpp namespace_test.cpp attributes_test.cpp locks_test.cpp
  field_cases_test.cpp model_test.cpp model_operations.cpp)
gtest_discover_tests(system_tests NO_PRETTY_VALUES PROPERTIES LABELS system TIMEOUT 300)
