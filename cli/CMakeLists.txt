# Apart, for its unit tests.
add_library(warren_directives STATIC dw/directives.cpp)
target_link_libraries(warren_directives PUBLIC warren_common)
target_precompile_headers(warren_directives REUSE_FROM warren_common)

add_executable(warren launcher.cpp progress_bar.cpp rendezvous.cpp)
# cp and sync.
target_sources(warren PRIVATE copy_command.cpp copy_options.cpp)
target_link_libraries(warren PRIVATE warren_copy)

add_folder(warren . config.cpp config_file.cpp job_options.cpp layout_options.cpp main.cpp
  manual.cpp options.cpp site_options.cpp)
add_folder(warren control declare_dead.cpp drain.cpp node_client.cpp pause.cpp unmount.cpp)
add_folder(warren dw directive_sources.cpp dw.cpp meeting_place.cpp scratch.cpp transfers.cpp
  workflow.cpp)
add_folder(warren job coordinator.cpp keygen.cpp local_job.cpp mount.cpp preloading.cpp run.cpp)
add_folder(warren monitoring doctor.cpp metrics.cpp status.cpp status_figures.cpp)
add_folder(warren nodemap nodemap.cpp nodemap_file.cpp)
add_folder(warren process account.cpp apart.cpp child.cpp daemon.cpp job_processes.cpp
  service_manager.cpp signal_queue.cpp)
add_folder(warren recovery jobs.cpp recover.cpp remains.cpp save_unpublished.cpp)
add_folder(warren service job_config.cpp job_request.cpp service_record.cpp service_start.cpp
  service_stop.cpp systemd_unit.cpp)

file(RELATIVE_PATH library_dir /${CMAKE_INSTALL_BINDIR} /${CMAKE_INSTALL_LIBDIR})
target_compile_definitions(warren PRIVATE
  WARREN_VERSION="${PROJECT_VERSION}" WARREN_PRELOAD_LIBRARY="${library_dir}/libwarren_preload.so")
target_link_libraries(warren PRIVATE
  warren_coordinator warren_directives warren_fs warren_mover CLI11::CLI11
  nlohmann_json::nlohmann_json PkgConfig::systemd PkgConfig::toml)
target_precompile_headers(warren REUSE_FROM warren_common)
# Libraries that only their headers' users need would still be loaded at each start.
target_link_options(warren PRIVATE LINKER:--as-needed)
add_dependencies(warren warren_preload)
install(TARGETS warren)
