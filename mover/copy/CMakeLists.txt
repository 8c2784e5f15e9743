add_library(warren_copy_messages STATIC copy.proto)
protobuf_generate(TARGET warren_copy_messages)
target_include_directories(warren_copy_messages SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(warren_copy_messages PRIVATE -w)
target_link_libraries(warren_copy_messages PUBLIC protobuf::libprotobuf-lite)

add_library(warren_copy STATIC
  backlog.cpp cached_span.cpp chunk_copier.cpp contents.cpp copy.cpp directory_tasks.cpp
  dispatcher.cpp file_tasks.cpp hard_links.cpp input_list.cpp leader.cpp line.cpp metadata.cpp name_cache.cpp
  nameless_file.cpp names.cpp plan.cpp
  resume_log.cpp schedule.cpp shares.cpp site.cpp status.cpp team_follower.cpp team_leader.cpp
  volumes.cpp whole_directory.cpp worker.cpp)
target_link_libraries(warren_copy PUBLIC warren_mover warren_copy_messages)
target_precompile_headers(warren_copy REUSE_FROM warren_common)
set_target_properties(warren_copy PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 6)
