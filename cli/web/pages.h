// The collector's pages for people. docs/dashboards.md describes them.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "collector/http_server.h"
#include "query/shards.h"

namespace steptrace {

inline constexpr std::string_view kPerfettoUi = "https://ui.perfetto.dev";

struct WebOptions {
  // A point on a graph stands for the steps of this long before it.
  int64_t window_ns;
  std::string perfetto;
};

// By path. The shards must outlive them.
std::map<std::string, HttpServer::Page> WebPages(const Shards& shards, const WebOptions& options);

}  // namespace steptrace
