# Linking to the library puts it ahead of libc, as LD_PRELOAD does.
add_black_box_program(preload_tests direct_test.cpp mixing_test.cpp process_test.cpp)
target_link_libraries(preload_tests PRIVATE warren_preload)
gtest_discover_tests(preload_tests NO_PRETTY_VALUES PROPERTIES LABELS preload TIMEOUT 300)

# The suites that must hold with the library loaded as well.
set(library ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR}/libwarren_preload.so)
foreach(suite
    "system_tests;*Model*/0:Data*:*SharedFile*:Mapping*:Append*:Capacity*:Checkpoint*"
    "fault_tests;KillRounds*:Restart*:Resume*"
    "app_tests;*")
  list(POP_FRONT suite program)
  add_test(NAME Preloaded.${program} COMMAND ${program} --gtest_filter=${suite})
  set_tests_properties(Preloaded.${program} PROPERTIES
    ENVIRONMENT LD_PRELOAD=${library} LABELS preload COST 40 TIMEOUT 600)
endforeach()
