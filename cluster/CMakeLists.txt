add_library(steptrace_cluster STATIC
  follower.cc
  holdings.cc
  joining.cc
  kafka/client.cc
  kafka/consumer.cc
  kafka/producer.cc
  kafka/topic.cc
  log_watch.cc
  log_writer.cc
  mover.cc
  node.cc
  peer_reader.cc
  peer_service.cc
  peers.cc
  router.cc
  routing.cc)
steptrace_target(steptrace_cluster)
target_link_libraries(steptrace_cluster
  PUBLIC steptrace_collector steptrace_query
  PRIVATE steptrace_services absl::strings PkgConfig::rdkafka spdlog::spdlog)
