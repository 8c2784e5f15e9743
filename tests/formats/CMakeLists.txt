# Every later release must open these. docs/contributing.md says how to add one.
foreach(version 1)
  foreach(way save recover recover-from-partner)
    add_test(NAME Format${version}.${way}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check $<TARGET_FILE:warren>
                     ${CMAKE_CURRENT_SOURCE_DIR}/version-${version}.tar.xz ${way})
    set_tests_properties(Format${version}.${way}
                         PROPERTIES LABELS formats TIMEOUT 60 SKIP_RETURN_CODE 77)
  endforeach()
endforeach()
