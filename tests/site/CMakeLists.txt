add_black_box_program(site_tests
  config_test.cpp doctor_test.cpp manual_test.cpp monitoring_test.cpp notify_test.cpp
  service_test.cpp usage_test.cpp)
target_link_libraries(site_tests PRIVATE fault_support nlohmann_json::nlohmann_json)
gtest_discover_tests(site_tests NO_PRETTY_VALUES PROPERTIES LABELS site TIMEOUT 300)
