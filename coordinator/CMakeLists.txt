add_library(warren_coordinator STATIC
  attr_requests.cpp batch_builder.cpp busy_directories.cpp chunk_queues.cpp close_overlaps.cpp commits.cpp coordinator.cpp
  coordinator_service.cpp demand.cpp drainer.cpp drainer_granting.cpp facts.cpp file_requests.cpp
  grants.cpp job_directory.cpp job_requests.cpp journal.cpp journal_files.cpp layout.cpp ledger.cpp
  lock_requests.cpp lock_table.cpp name_leases.cpp name_requests.cpp ownership.cpp permissions.cpp
  placement.cpp publishing.cpp recalls.cpp reclaimer.cpp sessions.cpp state.cpp state_data.cpp
  job_remains.cpp losses.cpp pacing.cpp partners.cpp salvage.cpp state_log.cpp state_names.cpp state_snapshot.cpp)
target_sources(warren_coordinator PRIVATE job_lock.cpp stage_syncs.cpp unpublished.cpp)
target_sources(warren_coordinator PRIVATE
  address_range.cpp admission.cpp fileset.cpp gate.cpp mapped_caller.cpp nodemap_desk.cpp
  nodemap_rules.cpp nodemaps.cpp quotas.cpp request_check.cpp)
target_sources(warren_coordinator PRIVATE node_figures.cpp)
target_link_libraries(warren_coordinator PUBLIC warren_common PRIVATE Boost::headers)
target_precompile_headers(warren_coordinator REUSE_FROM warren_common)
