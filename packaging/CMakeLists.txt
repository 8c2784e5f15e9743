# What is installed besides the programs, and the Debian package of all of it: `cpack -G DEB`.

function(generate what file)
  add_custom_command(OUTPUT ${file} DEPENDS warren COMMAND warren generate ${what} > ${file})
endfunction()
generate(man warren.1)
generate(completion warren.bash)
add_custom_command(OUTPUT warren.1.gz DEPENDS warren.1 COMMAND gzip -9nkf warren.1)
add_custom_target(manual ALL DEPENDS warren.1.gz warren.bash)

install(FILES ${CMAKE_CURRENT_BINARY_DIR}/warren.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/warren.bash RENAME warren
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(DIRECTORY ../docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ../CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY ../systemd/ DESTINATION lib/systemd/system
        FILES_MATCHING PATTERN warren-* PATTERN slurm EXCLUDE PATTERN flux EXCLUDE)
install(DIRECTORY ../systemd/slurm ../systemd/flux DESTINATION ${CMAKE_INSTALL_DATADIR}/warren
        USE_SOURCE_PERMISSIONS)
# Only the package writes outside its prefix.
install(FILES warren.toml DESTINATION /etc/warren COMPONENT configuration EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS
    "${PROJECT_BINARY_DIR};warren;ALL;/;${PROJECT_BINARY_DIR};warren;configuration;/")
set(CPACK_PACKAGE_CONTACT "The warren project" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "per-job overlay filesystem for clusters")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Writes land on each node and return at once. They drain to ordinary files\non shared storage in the background, in the job's order.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS fuse3)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "systemd, slurmd, jq, prometheus-node-exporter")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
    "${CMAKE_CURRENT_SOURCE_DIR}/conffiles;${CMAKE_CURRENT_SOURCE_DIR}/postinst")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
