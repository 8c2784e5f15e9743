add_library(warren_coordinator STATIC
  address_range.cpp admission.cpp attr_requests.cpp batch_builder.cpp busy_directories.cpp
  chunk_queues.cpp close_overlaps.cpp commits.cpp coordinator.cpp coordinator_service.cpp
  create_storms.cpp demand.cpp drainer.cpp drainer_granting.cpp facts.cpp file_requests.cpp
  fileset.cpp gate.cpp grants.cpp job_directory.cpp job_lock.cpp job_remains.cpp job_requests.cpp
  journal.cpp journal_files.cpp layout.cpp ledger.cpp lock_requests.cpp lock_table.cpp losses.cpp
  mapped_caller.cpp name_leases.cpp name_requests.cpp node_figures.cpp nodemap_desk.cpp
  nodemap_rules.cpp nodemaps.cpp ownership.cpp pacing.cpp partners.cpp permissions.cpp placement.cpp
  publishing.cpp quotas.cpp recalls.cpp reclaimer.cpp request_check.cpp salvage.cpp sessions.cpp
  stage_syncs.cpp state.cpp state_data.cpp state_log.cpp state_names.cpp state_snapshot.cpp
  unpublished.cpp)
target_link_libraries(warren_coordinator PUBLIC warren_common PRIVATE Boost::headers)
target_precompile_headers(warren_coordinator REUSE_FROM warren_common)
