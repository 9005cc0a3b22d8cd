install(PROGRAMS make-credentials TYPE BIN RENAME steptrace-make-credentials)
install(DIRECTORY prometheus slurm systemd DESTINATION share/steptrace USE_SOURCE_PERMISSIONS)
install(DIRECTORY grafana/dashboards grafana/provisioning DESTINATION share/steptrace/grafana)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/steptrace)
