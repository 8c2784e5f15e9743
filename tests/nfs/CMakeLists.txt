add_black_box_program(nfs_tests nfs_test.cpp)
add_dependencies(nfs_tests system_tests app_tests copy_tests)

foreach(version 3 4.2)
  add_test(NAME Nfs${version}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${version} $<TARGET_FILE_DIR:nfs_tests>)
  set_tests_properties(Nfs${version} PROPERTIES LABELS nfs PROCESSORS 2 TIMEOUT 900)
endforeach()
