add_library(warren_coordinator STATIC)
add_folder(warren_coordinator . coordinator.cpp coordinator_service.cpp sessions.cpp)
add_folder(warren_coordinator drain batch_builder.cpp chunk_queues.cpp commits.cpp create_storms.cpp
  demand.cpp drainer.cpp drainer_granting.cpp grants.cpp ownership.cpp pacing.cpp publishing.cpp
  reclaimer.cpp)
add_folder(warren_coordinator limits address_range.cpp admission.cpp fileset.cpp gate.cpp
  mapped_caller.cpp nodemap_desk.cpp nodemap_rules.cpp nodemaps.cpp quotas.cpp request_check.cpp)
add_folder(warren_coordinator recovery job_remains.cpp losses.cpp partners.cpp salvage.cpp
  unpublished.cpp)
add_folder(warren_coordinator requests attr_leases.cpp attr_requests.cpp busy_directories.cpp
  close_overlaps.cpp facts.cpp file_requests.cpp job_requests.cpp lock_requests.cpp lock_table.cpp
  name_leases.cpp name_requests.cpp node_figures.cpp permissions.cpp recalls.cpp reservations.cpp
  stage_syncs.cpp)
add_folder(warren_coordinator state job_directory.cpp job_lock.cpp journal.cpp journal_files.cpp
  layout.cpp ledger.cpp placement.cpp state.cpp state_data.cpp state_log.cpp state_names.cpp
  state_snapshot.cpp)
target_link_libraries(warren_coordinator PUBLIC warren_common PRIVATE Boost::headers)
target_precompile_headers(warren_coordinator REUSE_FROM warren_common)
