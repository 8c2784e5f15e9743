add_executable(unit_tests extents_test.cpp sharing_test.cpp common_test.cpp)
target_sources(unit_tests PRIVATE nfs_generation_test.cpp series_test.cpp shortcut_test.cpp)
target_link_libraries(unit_tests PRIVATE
  warren_coordinator warren_fs PkgConfig::zmq GTest::gtest_main)
target_precompile_headers(unit_tests REUSE_FROM warren_common)
gtest_discover_tests(unit_tests PROPERTIES LABELS unit TIMEOUT 60)
