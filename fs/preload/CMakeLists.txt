add_library(warren_preload SHARED append.cpp client.cpp interpose.cpp mappings.cpp read_ahead.cpp
            ../stage/records.cpp)
target_link_libraries(warren_preload PRIVATE warren_checksum Boost::headers ${CMAKE_DL_LIBS})
# Fortified headers define some of the very functions that this replaces.
target_compile_options(warren_preload PRIVATE -U_FORTIFY_SOURCE -ftls-model=initial-exec
                       -fno-semantic-interposition -fno-plt)
# It is loaded into programs that bring their own C++ runtime, so it shows them nothing of its own.
target_link_options(warren_preload PRIVATE
  -static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--as-needed LINKER:-z,now
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(warren_preload PROPERTIES
  UNITY_BUILD ON  # A small write takes less time than the calls between these files would.
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS warren_preload)
