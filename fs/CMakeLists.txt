add_library(warren_fs STATIC)
add_folder(warren_fs . allowance.cpp create_ahead.cpp job_clock.cpp lanes.cpp leases.cpp link.cpp
  node.cpp node_service.cpp open_files.cpp partner_copier.cpp partner_store.cpp peers.cpp
  permits.cpp reader.cpp reporter.cpp served_pages.cpp writer.cpp)
add_folder(warren_fs fuse fuse_attributes.cpp fuse_call.cpp fuse_files.cpp fuse_names.cpp
  fuse_preload.cpp fuse_server.cpp fuse_session.cpp page_cache.cpp)
add_folder(warren_fs stage records.cpp segment.cpp stage.cpp stage_archive.cpp stage_identity.cpp)
target_link_libraries(warren_fs PUBLIC warren_common Boost::headers PRIVATE PkgConfig::fuse)
target_precompile_headers(warren_fs REUSE_FROM warren_common)

add_subdirectory(preload)
