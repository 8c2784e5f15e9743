find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(tools)
add_subdirectory(support)
add_subdirectory(system)
add_subdirectory(faults)
add_subdirectory(apps)
add_subdirectory(nfs)
