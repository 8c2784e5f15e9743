find_package(CLI11 REQUIRED)

add_executable(interleave interleave.cpp)
target_link_libraries(interleave PRIVATE CLI11::CLI11)
