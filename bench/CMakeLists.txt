find_package(CLI11 REQUIRED)

add_executable(bench-load load/main.cpp load/data.cpp load/names.cpp load/records.cpp
                          load/workers.cpp)
target_link_libraries(bench-load PRIVATE CLI11::CLI11 Threads::Threads)

add_executable(bench-discard discard.cpp)
target_link_libraries(bench-discard PRIVATE PkgConfig::fuse Threads::Threads)

add_executable(bench-nodes nodes.cpp)
target_link_libraries(bench-nodes PRIVATE warren_fs CLI11::CLI11)
target_precompile_headers(bench-nodes REUSE_FROM warren_common)

# Everything bench/run needs besides warren itself.
add_custom_target(bench-tools)
add_dependencies(bench-tools bench-load bench-discard bench-nodes interleave)
