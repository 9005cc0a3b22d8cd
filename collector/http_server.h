// Serves plain-text pages over HTTP.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

struct mg_connection;
struct mg_context;

namespace steptrace {

// Destroying it waits for the requests in progress.
class HttpServer {
 public:
  // By path. They are called on the server's threads.
  using Pages = std::map<std::string, std::function<std::string()>>;

  // For pages that a web application fetches.
  struct Sharing {
    // The application's origin.
    std::string origin;
    // Called when a page has been sent whole.
    std::function<void()> on_sent;
  };

  // `address` is a numeric host and a port, which may be 0.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& address, Pages pages,
                                                           Sharing sharing = {});
  ~HttpServer();

  int port() const;

 private:
  HttpServer(Pages pages, Sharing sharing)
      : pages_(std::move(pages)), sharing_(std::move(sharing)) {}
  static int Serve(mg_connection* connection);

  const Pages pages_;
  const Sharing sharing_;
  mg_context* context_ = nullptr;
};

}  // namespace steptrace
