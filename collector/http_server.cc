#include "collector/http_server.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <event2/thread.h>
#include <netinet/in.h>
#include <openssl/ssl.h>
#include <spdlog/spdlog.h>

#include <array>

#include <event2/keyvalq_struct.h>
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostWaiting = 16;

// Where a key repeats, its first value counts. Absent if it is malformed.
std::optional<std::map<std::string, std::string>> QueryOf(evhttp_request* request) {
  const char* text = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
  evkeyvalq pairs = {};
  if (evhttp_parse_query_str(text != nullptr ? text : "", &pairs) != 0) return std::nullopt;
  std::map<std::string, std::string> query;
  for (const evkeyval* pair = pairs.tqh_first; pair != nullptr; pair = pair->next.tqe_next)
    query.try_emplace(pair->key, ValidUtf8(pair->value));
  evhttp_clear_headers(&pairs);
  return query;
}

Caller CallerOf(evhttp_request* request) {
  const char* header =
      evhttp_find_header(evhttp_request_get_input_headers(request), "Authorization");
  Caller caller = {header != nullptr ? header : ""};
  const SSL* tls = bufferevent_openssl_get_ssl(
      evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));
  // One that is not signed by our authorities has ended the handshake.
  if (const X509* certificate = tls != nullptr ? SSL_get0_peer_certificate(tls) : nullptr) {
    std::array<char, 256> name = {};
    const int size = X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), NID_commonName,
                                               name.data(), name.size());
    caller.certificate.emplace(name.data(), std::max(size, 0));
  }
  return caller;
}

void Send(evhttp_request* request, int code, std::string text,
          const std::string& type = "text/plain") {
  evkeyvalq* const headers = evhttp_request_get_output_headers(request);
  evhttp_add_header(headers, "Content-Type", (type + "; charset=utf-8").c_str());
  evhttp_add_header(headers, "Content-Security-Policy",
                    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
                    "base-uri 'none'; frame-ancestors 'none'");
  evhttp_add_header(headers, "Referrer-Policy", "no-referrer");
  evhttp_add_header(headers, "Content-Length", std::to_string(text.size()).c_str());
  evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
  evhttp_add_header(headers, "Cache-Control", "no-store");
  evhttp_add_header(headers, "Connection", "close");
  if (code == 401) evhttp_add_header(headers, "WWW-Authenticate", "Basic realm=\"steptrace\"");
  if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD) {
    auto* const body = new std::string(std::move(text));
    evbuffer_add_reference(
        evhttp_request_get_output_buffer(request), body->data(), body->size(),
        [](const void*, size_t, void* sent) { delete static_cast<std::string*>(sent); }, body);
  }
  evhttp_send_reply(request, code, nullptr, nullptr);
}

void SendPage(evhttp_request* request, const HttpServer::Page& page,
              absl::StatusOr<std::string> text) {
  if (text.ok()) return Send(request, 200, *std::move(text), page.type);
  const absl::Status& status = text.status();
  Send(request,
       absl::IsNotFound(status)          ? 404
       : absl::IsInvalidArgument(status) ? 400
                                         : 500,
       fmt::format("The collector cannot show this: {}.\n", Printable(Message(status))));
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& host, int port,
                                                              const Gate& gate, Options options) {
  std::unique_ptr<HttpServer> server(new HttpServer(gate, std::move(options)));
  evthread_use_pthreads();
  event_set_log_callback([](int, const char*) {});
  server->loop_ = event_base_new();
  evhttp* const http = server->http_ = evhttp_new(server->loop_);
  evhttp_set_timeout(http, 10);
  evhttp_set_max_headers_size(http, 16 << 10);
  evhttp_set_max_body_size(http, 1 << 10);
  evhttp_set_gencb(
      http,
      [](evhttp_request* request, void* self) { static_cast<HttpServer*>(self)->Serve(request); },
      server.get());
  if (!server->options_.tls.certificate.empty()) {
    ASSIGN_OR_RETURN(server->tls_, LoadTls(server->options_.tls));
    evhttp_set_bevcb(
        http, [](event_base*, void* self) { return static_cast<HttpServer*>(self)->AcceptTls(); },
        server.get());
  }
  const std::string bare = host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
  evhttp_bound_socket* const socket = evhttp_bind_socket_with_handle(http, bare.c_str(), port);
  if (socket == nullptr) return Error(Code::kUnavailable, "cannot serve HTTP on {}:{}", host, port);
  // With no descriptor left, it would otherwise try again at once, for ever.
  evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(socket),
                              [](evconnlistener*, void*) { std::this_thread::sleep_for(100ms); });
  sockaddr_in6 address = {};
  socklen_t size = sizeof address;
  getsockname(evhttp_bound_socket_get_fd(socket), reinterpret_cast<sockaddr*>(&address), &size);
  server->port_ = ntohs(address.sin6_port);
  server->on_made_ = event_new(
      server->loop_, -1, 0,
      [](int, short, void* self) { static_cast<HttpServer*>(self)->SendSlowPages(); },
      server.get());
  server->maker_ = std::jthread(
      [self = server.get()](const std::stop_token& stop) { self->MakeSlowPages(stop); });
  server->thread_ = std::thread([loop = server->loop_] { event_base_dispatch(loop); });
  return server;
}

HttpServer::~HttpServer() {
  stopping_ = true;
  maker_ = {};
  event_base_loopexit(loop_, nullptr);
  if (thread_.joinable()) thread_.join();
  if (on_made_ != nullptr) event_free(on_made_);
  evhttp_free(http_);
  event_base_free(loop_);
}

bufferevent* HttpServer::AcceptTls() {
  if (const auto now = std::chrono::steady_clock::now(); now >= next_reload_) {
    next_reload_ = now + 1s;
    const absl::StatusOr<TlsContext> fresh = LoadTls(options_.tls);
    tls_ = fresh.value_or(tls_);
    if (std::exchange(tls_trouble_, fresh.status()) != fresh.status() && !fresh.ok())
      spdlog::error("{}", Message(fresh.status()));
  }
  return bufferevent_openssl_socket_new(loop_, -1, SSL_new(tls_.get()), BUFFEREVENT_SSL_ACCEPTING,
                                        BEV_OPT_CLOSE_ON_FREE);
}

void HttpServer::Serve(evhttp_request* request) {
  const char* path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
  const auto page = options_.pages.find(path != nullptr ? path : "");
  const bool exists = page != options_.pages.end();
  const std::optional<Role> role = exists ? page->second.role : Role::kAny;
  const absl::StatusOr<JobScope> jobs = role ? gate_.Admit(CallerOf(request), *role) : JobScope();
  if (!jobs.ok()) {
    return Send(request, absl::IsUnauthenticated(jobs.status()) ? 401 : 403,
                fmt::format("The collector refuses: {}.\n", Message(jobs.status())));
  }
  const evhttp_cmd_type method = evhttp_request_get_command(request);
  if (!exists || (method != EVHTTP_REQ_GET && method != EVHTTP_REQ_HEAD))
    return Send(request, exists ? 405 : 404, "There is no such page to GET.\n");
  const auto query = QueryOf(request);
  if (!query) return Send(request, 400, "What follows the ? must be KEY=VALUE, joined by &.\n");
  if (!options_.origin.empty()) {
    evhttp_add_header(evhttp_request_get_output_headers(request), "Access-Control-Allow-Origin",
                      options_.origin.c_str());
  }
  if (options_.on_sent && method == EVHTTP_REQ_GET) {
    evhttp_request_set_on_complete_cb(
        request,
        [](evhttp_request*, void* self) { static_cast<HttpServer*>(self)->options_.on_sent(); },
        this);
  }
  const auto evicted = std::make_shared<std::atomic<bool>>();
  Request asked = {
      {*jobs, [this, evicted] { return stopping_ || *evicted; }, [evicted] { *evicted = true; }},
      *query};
  if (!page->second.slow) return SendPage(request, page->second, page->second.text(asked));
  const std::lock_guard lock(mutex_);
  if (waiting_.size() == kMostWaiting)
    return Send(request, 503, "Too many pages are waiting to be made. Try again.\n");
  // If its connection closes meanwhile, libevent keeps the request until it is answered.
  waiting_.push_back({request, &page->second, std::move(asked), std::string()});
  asked_.notify_one();
}

void HttpServer::MakeSlowPages(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (asked_.wait(lock, stop, [this] { return !waiting_.empty(); }) && !stop.stop_requested()) {
    Errand errand = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    errand.text = errand.page->text(errand.request);
    lock.lock();
    made_.push_back(std::move(errand));
    lock.unlock();
    event_active(on_made_, 0, 0);
    lock.lock();
  }
}

void HttpServer::SendSlowPages() {
  std::unique_lock lock(mutex_);
  std::deque<Errand> made = std::exchange(made_, {});
  lock.unlock();
  for (Errand& errand : made) SendPage(errand.connection, *errand.page, std::move(errand.text));
}

}  // namespace steptrace
