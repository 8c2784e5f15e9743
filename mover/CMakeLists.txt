add_library(warren_mover STATIC)
add_folder(warren_mover . attributes.cpp backing.cpp durable_writer.cpp global.cpp global_files.cpp
  io_engine.cpp mover.cpp nfs_cached_file.cpp publisher.cpp publisher_steps.cpp small_writes.cpp)
target_link_libraries(warren_mover PUBLIC warren_common PRIVATE PkgConfig::uring)
target_precompile_headers(warren_mover REUSE_FROM warren_common)

add_subdirectory(copy)
