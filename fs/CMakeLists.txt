add_library(warren_fs STATIC
  directory_cache.cpp fuse_attributes.cpp fuse_call.cpp fuse_files.cpp fuse_names.cpp
  fuse_server.cpp fuse_session.cpp job_clock.cpp link.cpp node.cpp node_service.cpp open_files.cpp
  peers.cpp reader.cpp reporter.cpp segment.cpp served_pages.cpp stage.cpp stage_identity.cpp
  partner_copier.cpp partner_store.cpp stage_archive.cpp writer.cpp fuse_preload.cpp lanes.cpp
  permits.cpp records.cpp allowance.cpp)
target_link_libraries(warren_fs PUBLIC warren_common Boost::headers PRIVATE PkgConfig::fuse)
target_precompile_headers(warren_fs REUSE_FROM warren_common)

add_subdirectory(preload)
