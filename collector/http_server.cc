#include "collector/http_server.h"

#include <civetweb.h>

#include <array>

#include "trace/status.h"

namespace steptrace {

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& address,
                                                              Pages pages, Sharing sharing) {
  std::unique_ptr<HttpServer> server(new HttpServer(std::move(pages), std::move(sharing)));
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
  const HttpServer& server = *static_cast<const HttpServer*>(request.user_data);
  const Pages& pages = server.pages_;
  const auto page = pages.find(request.local_uri != nullptr ? request.local_uri : "");
  const std::string_view method = request.request_method;
  if (page == pages.end() || (method != "GET" && method != "HEAD")) {
    const int code = page == pages.end() ? 404 : 405;
    mg_send_http_error(connection, code, "%s", "There is no such page to GET.\n");
    return code;
  }
  const std::string text = page->second();
  const std::string& origin = server.sharing_.origin;
  const std::string head = fmt::format(
      "HTTP/1.1 200 OK\r\nContent-Type: text/plain; version=0.0.4; "
      "charset=utf-8\r\nContent-Length: {}\r\n"
      "Cache-Control: no-store\r\nConnection: close\r\n{}\r\n",
      text.size(), origin.empty() ? "" : "Access-Control-Allow-Origin: " + origin + "\r\n");
  bool sent = mg_write(connection, head.data(), head.size()) > 0 && method == "GET";
  // One write can take no more than an int counts.
  constexpr size_t kPieceBytes = size_t{1} << 24;
  for (size_t at = 0; sent && at < text.size(); at += kPieceBytes) {
    const size_t size = std::min(kPieceBytes, text.size() - at);
    sent = mg_write(connection, text.data() + at, size) == static_cast<int>(size);
  }
  if (sent && server.sharing_.on_sent) server.sharing_.on_sent();
  return 200;
}

}  // namespace steptrace
