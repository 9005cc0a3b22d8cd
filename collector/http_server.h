// Serves pages over HTTP or HTTPS.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include "absl/status/statusor.h"
#include "access/gate.h"
#include "access/tls.h"
#include "storage/readers.h"

struct bufferevent;
struct event;
struct event_base;
struct evhttp;
struct evhttp_request;

namespace steptrace {

// One thread serves all connections, so a slow client holds up nobody. Another makes the slow
// pages.
class HttpServer {
 public:
  struct Request {
    // With the jobs that the caller may see.
    Reader reader;
    // What follows the "?", decoded.
    std::map<std::string, std::string> query;
  };

  struct Page {
    // A failure is shown as plain text.
    std::function<absl::StatusOr<std::string>(const Request&)> text;
    // Absent for a page that needs no credential.
    std::optional<Role> role = Role::kRead;
    std::string type = "text/plain; version=0.0.4";
    // It reads the store, and must not hold up a scrape or a health check.
    bool slow = false;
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
  struct Errand {
    evhttp_request* connection;
    const Page* page;
    Request request;
    absl::StatusOr<std::string> text;
  };

  HttpServer(const Gate& gate, Options options) : gate_(gate), options_(std::move(options)) {}
  bufferevent* AcceptTls();
  void Serve(evhttp_request* request);
  void MakeSlowPages(const std::stop_token& stop);
  void SendSlowPages();

  const Gate& gate_;
  const Options options_;
  TlsContext tls_;
  absl::Status tls_trouble_;
  std::chrono::steady_clock::time_point next_reload_;
  event_base* loop_ = nullptr;
  evhttp* http_ = nullptr;
  int port_ = 0;
  std::thread thread_;

  std::mutex mutex_;
  std::condition_variable_any asked_;
  std::deque<Errand> waiting_;
  std::deque<Errand> made_;
  event* on_made_ = nullptr;
  std::atomic<bool> stopping_ = false;
  std::jthread maker_;
};

}  // namespace steptrace
