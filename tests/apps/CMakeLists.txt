set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
add_executable(mpi_io mpi_io.cpp)
target_link_libraries(mpi_io PRIVATE MPI::MPI_CXX)

add_black_box_program(app_tests apps_test.cpp)
target_compile_definitions(app_tests PRIVATE
  WARREN_WORKLOADS="${CMAKE_CURRENT_SOURCE_DIR}/workloads")
add_dependencies(app_tests mpi_io)
gtest_discover_tests(app_tests PROPERTIES LABELS apps TIMEOUT 300)
