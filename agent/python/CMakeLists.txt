# `steptrace run` puts lib/steptrace on PYTHONPATH, so that a job needs nothing installed.
set(folder ${CMAKE_BINARY_DIR}/lib/steptrace)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py py.typed)
foreach(source ${sources})
  add_custom_command(OUTPUT ${folder}/${source} DEPENDS ${source} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${folder}/${source})
  list(APPEND copies ${folder}/${source})
endforeach()
# A link, so that a program which uses both Python and the C header loads one probe.
file(MAKE_DIRECTORY ${folder}/steptrace)
file(CREATE_LINK ../../libsteptrace.so ${folder}/steptrace/libsteptrace.so SYMBOLIC)
add_custom_target(steptrace_python DEPENDS ${copies})
add_dependencies(steptrace_python steptrace_probe)
install(DIRECTORY ${folder} DESTINATION lib PATTERN __pycache__ EXCLUDE)
