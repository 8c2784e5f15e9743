add_executable(warren
  child.cpp coordinator.cpp daemon.cpp declare_dead.cpp drain.cpp keygen.cpp launcher.cpp
  local_job.cpp main.cpp mount.cpp node_client.cpp pause.cpp progress_bar.cpp rendezvous.cpp run.cpp
  jobs.cpp recover.cpp remains.cpp save_unpublished.cpp status.cpp unmount.cpp preloading.cpp)
# cp and sync.
target_sources(warren PRIVATE copy_command.cpp copy_options.cpp)
target_link_libraries(warren PRIVATE warren_copy)
# Layouts, directives and nodemaps.
add_library(warren_directives STATIC directives.cpp)
target_link_libraries(warren_directives PUBLIC warren_common)
target_precompile_headers(warren_directives REUSE_FROM warren_common)
target_link_libraries(warren PRIVATE warren_directives)
target_sources(warren PRIVATE
  account.cpp directive_sources.cpp dw.cpp layout_options.cpp meeting_place.cpp nodemap.cpp
  nodemap_file.cpp scratch.cpp transfers.cpp workflow.cpp)

target_link_libraries(warren PRIVATE
  warren_coordinator warren_fs warren_mover CLI11::CLI11 nlohmann_json::nlohmann_json)
target_include_directories(warren PRIVATE ${PROJECT_SOURCE_DIR})
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS WARREN_VERSION="${PROJECT_VERSION}")
file(RELATIVE_PATH library_dir /${CMAKE_INSTALL_BINDIR} /${CMAKE_INSTALL_LIBDIR})
set_source_files_properties(preloading.cpp PROPERTIES
  COMPILE_DEFINITIONS WARREN_PRELOAD_LIBRARY="${library_dir}/libwarren_preload.so")
add_dependencies(warren warren_preload)
target_precompile_headers(warren REUSE_FROM warren_common)
# Libraries that only their headers' users need would still be loaded at each start.
target_link_options(warren PRIVATE LINKER:--as-needed)
install(TARGETS warren)

# Running as a site's service.
target_sources(warren PRIVATE
  as_user.cpp config.cpp config_file.cpp doctor.cpp job_config.cpp job_request.cpp manual.cpp
  metrics.cpp service_manager.cpp service_record.cpp service_start.cpp service_stop.cpp
  site_options.cpp status_figures.cpp systemd_unit.cpp)
target_link_libraries(warren PRIVATE PkgConfig::systemd PkgConfig::toml)
