# Generated code is compiled and included as a third party's: its warnings are not ours to fix.
add_library(warren_messages STATIC limits.proto types.proto wire.proto journal.proto)
protobuf_generate(TARGET warren_messages)
target_include_directories(warren_messages SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(warren_messages PRIVATE -w)
target_link_libraries(warren_messages PUBLIC protobuf::libprotobuf-lite)

# Apart, because the preload library links to nothing else here.
add_library(warren_checksum STATIC checksum.cpp)
target_include_directories(warren_checksum PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(warren_checksum PRIVATE PkgConfig::xxhash)
set_target_properties(warren_checksum PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_library(warren_common STATIC
  channel.cpp control.cpp curve_network.cpp descriptors.cpp event_loop.cpp extent_map.cpp
  global_dir.cpp host_address.cpp job_key.cpp mounts.cpp nfs_generation.cpp packet_socket.cpp
  posix.cpp private_directory.cpp protocol.cpp result.cpp shortcut.cpp text.cpp worker_pool.cpp
  xattrs.cpp)
target_link_libraries(warren_common
  PUBLIC warren_checksum warren_messages absl::btree absl::flat_hash_map absl::flat_hash_set absl::strings
         spdlog::spdlog Threads::Threads
  PRIVATE PkgConfig::zmq)
target_precompile_headers(warren_common PRIVATE
  <absl/container/btree_map.h> <absl/container/btree_set.h> <absl/container/flat_hash_map.h>
  <absl/container/node_hash_map.h> <filesystem> <journal.pb.h> <spdlog/spdlog.h> <wire.pb.h>)
