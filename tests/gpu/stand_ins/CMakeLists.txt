# Each stand-in has the real one's name, in a folder that tests put on LD_LIBRARY_PATH.
# They are loaded beside the probe, which has no sanitizer.
string(REGEX REPLACE "-f(no-)?sanitize[^ ]*" "" CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS}")
string(REGEX REPLACE "[^ ]*/tools/tsan/[^ ]*" "" CMAKE_EXE_LINKER_FLAGS "${CMAKE_EXE_LINKER_FLAGS}")
function(stand_in target source name version folder)
  add_library(${target} SHARED ${source})
  steptrace_target(${target})
  target_include_directories(${target} SYSTEM PUBLIC ${STEPTRACE_NVIDIA_HEADERS})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
endfunction()

stand_in(stand_in_cupti cupti.cc cupti 13 current)
stand_in(stand_in_nvml nvml.cc nvidia-ml 1 current)
stand_in(stand_in_old_cupti cupti.cc cupti 12 old)
target_compile_definitions(stand_in_old_cupti PRIVATE STAND_IN_OLD_CUPTI)

foreach(age "" old_)
  add_executable(${age}player player.cc nccl.cc)
  steptrace_target(${age}player)
  target_link_libraries(${age}player PRIVATE stand_in_${age}cupti steptrace_probe absl::strings
                                             ${CMAKE_DL_LIBS})
endforeach()
