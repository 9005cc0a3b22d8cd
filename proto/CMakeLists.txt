# Generates C++ for the named files. With GRPC, their services too.
function(steptrace_protos target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GRPC" "" "")
  file(GLOB_RECURSE all_protos ${CMAKE_CURRENT_SOURCE_DIR}/*.proto)
  set(out ${CMAKE_CURRENT_BINARY_DIR})
  add_library(${target} STATIC)
  foreach(stem ${arg_UNPARSED_ARGUMENTS})
    set(files ${out}/${stem}.pb.cc ${out}/${stem}.pb.h)
    set(flags --cpp_out=${out})
    if(arg_GRPC)
      set(files ${out}/${stem}.grpc.pb.cc ${out}/${stem}.grpc.pb.h)
      set(flags --grpc_out=${out} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
    endif()
    add_custom_command(OUTPUT ${files} DEPENDS ${all_protos} VERBATIM
                       COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} ${flags} ${stem}.proto)
    target_sources(${target} PRIVATE ${files})
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC ${out})
endfunction()

steptrace_protos(steptrace_messages steptrace/v1/records steptrace/v1/store steptrace/v1/ingest
                 steptrace/v1/cluster steptrace/v1/ledger steptrace/v1/query steptrace/v1/reports
                 steptrace/v1/agent steptrace/v1/diagnosis steptrace/v1/progress grpc/health/v1/health)
target_link_libraries(steptrace_messages PUBLIC protobuf::libprotobuf)

steptrace_protos(steptrace_services GRPC steptrace/v1/agent steptrace/v1/cluster
                 steptrace/v1/ingest steptrace/v1/query)
target_link_libraries(steptrace_services PUBLIC steptrace_messages gRPC::grpc++)
