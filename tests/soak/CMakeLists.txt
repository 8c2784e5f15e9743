# scripts/soak builds and runs it; ctest does not.
add_black_box_program(soak applications.cpp faults.cpp gauges.cpp soak_test.cpp)
set_target_properties(soak PROPERTIES EXCLUDE_FROM_ALL ON)
target_link_libraries(soak PRIVATE fault_support)
target_compile_definitions(soak PRIVATE
  WARREN_WORKLOADS="${PROJECT_SOURCE_DIR}/tests/apps/workloads")
