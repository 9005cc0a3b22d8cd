// Serves plain-text pages over HTTP or HTTPS.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "access/gate.h"
#include "access/tls.h"

struct bufferevent;
struct event_base;
struct evhttp;
struct evhttp_request;

namespace steptrace {

// One thread serves all connections, so a slow client holds up nobody.
class HttpServer {
 public:
  struct Page {
    // It is given the jobs that the caller may see.
    std::function<std::string(const JobScope&)> text;
    // Absent for a page that needs no credential.
    std::optional<Role> role = Role::kRead;
  };

  struct Options {
    // By path.
    std::map<std::string, Page> pages;
    // With a certificate, it serves only HTTPS. A change to the files counts within a second.
    TlsFiles tls;
    // The origin of a web application that may fetch the pages.
    std::string origin;
    // Called when a page has been sent whole.
    std::function<void()> on_sent;
  };

  // `host` is numeric, and `port` may be 0. The gate must outlive the result.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& host, int port,
                                                           const Gate& gate, Options options);
  ~HttpServer();

  int port() const { return port_; }

 private:
  HttpServer(const Gate& gate, Options options) : gate_(gate), options_(std::move(options)) {}
  bufferevent* AcceptTls();
  void Serve(evhttp_request* request);

  const Gate& gate_;
  const Options options_;
  TlsContext tls_;
  absl::Status tls_trouble_;
  std::chrono::steady_clock::time_point next_reload_;
  event_base* loop_ = nullptr;
  evhttp* http_ = nullptr;
  int port_ = 0;
  std::thread thread_;
};

}  // namespace steptrace
