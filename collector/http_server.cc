#include "collector/http_server.h"

#include <civetweb.h>

#include <array>

#include "trace/status.h"

namespace steptrace {

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& address,
                                                              Pages pages) {
  std::unique_ptr<HttpServer> server(new HttpServer(std::move(pages)));
  auto options = std::to_array<const char*>({"listening_ports", address.c_str(), "num_threads", "4",
                                             "request_timeout_ms", "10000", nullptr});
  mg_callbacks callbacks = {};
  callbacks.begin_request = Serve;
  mg_init_library(0);
  server->context_ = mg_start(&callbacks, server.get(), options.data());
  if (server->context_ == nullptr)
    return Error(Code::kUnavailable, "cannot serve HTTP on {}", address);
  return server;
}

HttpServer::~HttpServer() {
  if (context_ != nullptr) mg_stop(context_);
  mg_exit_library();
}

int HttpServer::port() const {
  mg_server_port listening = {};
  mg_get_server_ports(context_, 1, &listening);
  return listening.port;
}

// Every request ends here, so civetweb never serves a file.
int HttpServer::Serve(mg_connection* connection) {
  const mg_request_info& request = *mg_get_request_info(connection);
  const Pages& pages = static_cast<const HttpServer*>(request.user_data)->pages_;
  const auto page = pages.find(request.local_uri != nullptr ? request.local_uri : "");
  const std::string_view method = request.request_method;
  if (page == pages.end() || (method != "GET" && method != "HEAD")) {
    const int code = page == pages.end() ? 404 : 405;
    mg_send_http_error(connection, code, "%s", "Try GET /metrics.\n");
    return code;
  }
  const std::string text = page->second();
  mg_send_http_ok(connection, "text/plain; version=0.0.4; charset=utf-8",
                  static_cast<long long>(text.size()));
  if (method == "GET") mg_write(connection, text.data(), text.size());
  return 200;
}

}  // namespace steptrace
