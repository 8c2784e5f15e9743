add_black_box_program(site_tests config_test.cpp)
gtest_discover_tests(site_tests NO_PRETTY_VALUES PROPERTIES LABELS site TIMEOUT 300)
