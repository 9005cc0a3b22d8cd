#include "collector/exposition.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <map>

#include "absl/container/flat_hash_map.h"
#include "analysis/health.h"
#include "analysis/members.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using prometheus::MetricType;
using Labels = std::vector<prometheus::ClientMetric::Label>;

Labels With(Labels labels, std::string name, std::string_view value) {
  labels.push_back({std::move(name), Printable(value)});
  return labels;
}

double Seconds(auto ns) { return static_cast<double>(ns) / kSecond; }

// Groups series into families. Names must be literals.
class Page {
 public:
  void Gauge(const char* name, const char* help, const Labels& labels, auto value) {
    Add(name, help, MetricType::Gauge, labels).gauge.value = static_cast<double>(value);
  }

  void Counter(const char* name, const char* help, const Labels& labels, uint64_t value) {
    Add(name, help, MetricType::Counter, labels).counter.value = static_cast<double>(value);
  }

  void Summary(const char* name, const char* help, const Labels& labels,
               const RollingFigures::Spread& spread) {
    auto& summary = Add(name, help, MetricType::Summary, labels).summary;
    series_ += 1 + spread.quantiles_ns.size();
    summary.sample_count = spread.count;
    summary.sample_sum = Seconds(spread.sum_ns);
    for (size_t at = 0; at < spread.quantiles_ns.size(); ++at) {
      summary.quantile.push_back(
          {RollingFigures::kQuantiles[at], Seconds(spread.quantiles_ns[at])});
    }
  }

  size_t series() const { return series_; }
  std::string Text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  prometheus::ClientMetric& Add(const char* name, const char* help, MetricType type,
                                const Labels& labels) {
    const auto [position, is_new] = positions_.try_emplace(name, families_.size());
    if (is_new) families_.push_back({name, help, type});
    prometheus::ClientMetric& metric = families_[position->second].metric.emplace_back();
    metric.label = labels;
    ++series_;
    return metric;
  }

  std::vector<prometheus::MetricFamily> families_;
  absl::flat_hash_map<std::string_view, size_t> positions_;
  size_t series_ = 0;
};

void AddDevice(const Labels& labels, const RollingFigures::Device& device, Page& page) {
  if (const auto& shares = device.shares) {
    page.Gauge("steptrace_gpu_utilization_ratio",
               "Share of step time in which the GPU ran any work. Waiting in a collective counts.",
               labels, shares->busy);
    page.Gauge("steptrace_gpu_compute_ratio", "Share of step time in which the GPU computed.",
               labels, shares->compute);
    page.Gauge("steptrace_gpu_exposed_comm_ratio",
               "Share of step time in which the GPU communicated and did not compute.", labels,
               shares->exposed_comm);
    page.Gauge("steptrace_gpu_exposed_copy_ratio",
               "Share of step time in which the GPU copied and ran no kernel.", labels,
               shares->exposed_copy);
    for (const auto& [stream, share] : shares->streams) {
      page.Gauge("steptrace_gpu_stream_utilization_ratio",
                 "Share of step time in which the stream ran work.", With(labels, "stream", stream),
                 share);
    }
  }
  for (const auto& [kind, bytes] : {std::pair{"allocated", device.peak_allocated_bytes},
                                    {"reserved", device.peak_reserved_bytes},
                                    {"used", device.peak_used_bytes}}) {
    if (!bytes) continue;
    page.Gauge("steptrace_memory_peak_bytes",
               "Highest level in the window's steps: allocated, reserved or used.",
               With(labels, "kind", kind), *bytes);
  }
  if (device.capacity_bytes)
    page.Gauge("steptrace_memory_capacity_bytes", "The GPU's memory.", labels,
               *device.capacity_bytes);
  if (device.sm_clock_mhz)
    page.Gauge("steptrace_gpu_sm_clock_hertz", "The GPU's lowest clock in the latest step.", labels,
               *device.sm_clock_mhz * 1e6);
  for (size_t at = 0; device.sampled_steps > 0 && at < kThrottleReasons.size(); ++at) {
    page.Gauge("steptrace_gpu_throttled_ratio",
               "Share of steps in which the GPU's clock was held down.",
               With(labels, "reason", kThrottleReasons[at].second),
               static_cast<double>(device.throttled_steps[at]) /
                   static_cast<double>(device.sampled_steps));
  }
}

void AddRank(const RankFigures& rank, Page& page) {
  const RollingFigures& figures = rank.figures;
  const Labels labels = {{"training_job", rank.job},
                         {"rank", std::to_string(rank.rank)},
                         {"host", Printable(rank.host)}};
  if (figures.duration && figures.period) {
    page.Summary("steptrace_step_duration_seconds", "Step time.", labels, *figures.duration);
    page.Summary("steptrace_step_period_seconds",
                 "Step time plus the gap before the step, less checkpoints and evaluation.", labels,
                 *figures.period);
  }
  if (figures.loss) page.Gauge("steptrace_loss", "The rank's latest loss.", labels, *figures.loss);
  for (const auto& [name, rate] : figures.throughput) {
    page.Gauge("steptrace_throughput_per_second", "What the rank counts, such as tokens.",
               With(labels, "counter", name), rate);
  }
  for (const auto& [name, share] : figures.phases) {
    page.Gauge("steptrace_phase_ratio", "Share of the period that the host spent in the phase.",
               With(labels, "phase", name), share);
  }
  if (rank.lateness)
    page.Gauge("steptrace_lateness_ratio",
               "How much less of the period the rank waits than those that wait most.", labels,
               *rank.lateness);
  if (figures.input_share) {
    page.Gauge("steptrace_input_wait_ratio",
               "Share of the period spent waiting for data while no GPU computed.", labels,
               *figures.input_share);
  }
  for (const auto& [device, measured] : figures.devices) {
    AddDevice(With(labels, "device", DeviceName(device)), measured, page);
  }
  page.Gauge("steptrace_window_partial",
             "1 if the window holds only partial steps, so that its figures are incomplete.",
             labels, figures.partial);
  if (figures.last_step) {
    page.Gauge("steptrace_last_step_number", "Number of the latest step.", labels,
               *figures.last_step);
  }
  if (figures.last_step_end_ns) {
    page.Gauge("steptrace_last_step_end_timestamp_seconds",
               "When the latest step ended, by the rank's clock.", labels,
               Seconds(*figures.last_step_end_ns));
  }
  page.Gauge("steptrace_last_arrival_timestamp_seconds",
             "When steps of the rank last arrived, by the collector's clock.", labels,
             Seconds(rank.last_arrival_ns));
}

void AddJobs(const MetricsInput& input, Page& page) {
  for (const pb::JobHealth& job : JudgeJobs(input.agents, NowNs())) {
    const Labels labels = With({}, "training_job", job.job());
    page.Gauge("steptrace_job_stalled", "1 while a running job is making no steps.", labels,
               job.state() == "stalled");
    page.Gauge("steptrace_job_state", "1, with what a running job's heartbeats say of it.",
               With(labels, "state", job.state()), 1);
  }
  for (const auto& [job, counts] : input.incidents) {
    for (size_t kind = 0; kind < counts.size(); ++kind) {
      if (counts[kind] == 0) continue;
      page.Counter("steptrace_incidents_total", "Incidents stored.",
                   With({{"training_job", job}}, "kind", kIncidentKinds[kind]), counts[kind]);
    }
  }
}

void AddAgent(const pb::Heartbeat& agent, Page& page) {
  const Labels labels = {{"agent", Printable(agent.agent())}, {"host", Printable(agent.host())}};
  page.Gauge("steptrace_agent_heartbeat_timestamp_seconds", "When the agent was last heard from.",
             labels, Seconds(agent.arrival_ns()));
  if (!agent.may_leave()) {
    page.Gauge("steptrace_agent_up", "0 if the agent has gone silent without being told to stop.",
               labels, agent.arrival_ns() >= NowNs() - kAgentLostNs);
  }
  page.Gauge("steptrace_agent_spool_bytes", "Data waiting in the agent's spool.", labels,
             agent.spool_bytes());
  page.Gauge("steptrace_agent_spool_cap_bytes", "Spool size at which the agent stops reading.",
             labels, agent.spool_cap_bytes());
  page.Counter("steptrace_agent_files_read_total", "Trace files that the agent has read.", labels,
               agent.files_read());
  for (const pb::Flaw flaw : {pb::FLAW_FILE_FAILED, pb::FLAW_BATCH_SET_ASIDE}) {
    page.Counter("steptrace_agent_flaws_total",
                 "Files and batches that the agent could not deliver.",
                 With(labels, "flaw", Describe(flaw).name), CountOf(flaw, agent.flaws()));
  }
}

// For what a shard's replicas all count, so that a sum can take one of them.
Labels ShardLabel(const MetricsInput& input) {
  if (input.members.empty()) return {};
  return {{"shard", std::to_string(input.members[0].shard())}};
}

void AddCollector(const MetricsInput& input, Page& page) {
  const IngestCounts& counts = input.counts;
  const Labels shard = ShardLabel(input);
  page.Counter("steptrace_collector_events_total", "Events stored.", shard, counts.events);
  page.Counter("steptrace_collector_record_bytes_total", "Bytes of records stored.", shard,
               counts.bytes);
  for (const auto& [outcome, name] : {std::pair{pb::Receipt::OUTCOME_STORED, "stored"},
                                      {pb::Receipt::OUTCOME_DUPLICATE, "duplicate"},
                                      {pb::Receipt::OUTCOME_INVALID, "invalid"},
                                      {pb::Receipt::OUTCOME_OUT_OF_CONTEXT, "out_of_context"}}) {
    page.Counter("steptrace_collector_batches_total",
                 "Batches received: stored, duplicate, invalid or out_of_context.",
                 With(shard, "outcome", name), counts.batches[outcome]);
  }
  for (const FlawInfo& flaw : AllFlaws()) {
    if (flaw.flaw == pb::FLAW_FILE_FAILED || flaw.flaw == pb::FLAW_BATCH_SET_ASIDE) continue;
    page.Counter("steptrace_collector_flaws_total", "Repairs and losses in the traces received.",
                 With(shard, "flaw", flaw.name), CountOf(flaw.flaw, counts.flaws));
  }
  page.Gauge("steptrace_collector_streams", "Agents and imports that are connected.", {},
             input.streams);
  page.Gauge("steptrace_collector_refusing", "1 while new data is refused, as near a full disk.",
             {}, input.refusing);
  page.Gauge("steptrace_collector_store_bytes", "Size of the store.", {}, input.stored_bytes);
  if (input.max_bytes)
    page.Gauge("steptrace_collector_store_cap_bytes", "The size that retention keeps it below.", {},
               *input.max_bytes);
  for (const auto& [kind, count] : {std::pair{"events", counts.expired.events},
                                    {"steps", counts.expired.steps},
                                    {"jobs", counts.expired.jobs}}) {
    page.Counter("steptrace_collector_expired_total",
                 "What retention has deleted: events, steps or jobs.", With(shard, "kind", kind),
                 count);
  }
  page.Gauge("steptrace_collector_disk_free_bytes", "Free space on the store's disk.", {},
             input.free_bytes);
  page.Gauge("steptrace_collector_disk_size_bytes", "Size of the store's disk.", {},
             input.disk_bytes);
}

void AddCluster(std::span<const pb::Member> members, Page& page) {
  const pb::Member& self = members[0];
  page.Gauge("steptrace_cluster_info", "1, with the collector's --shard.",
             {{"shard", std::to_string(self.shard())}, {"shards", std::to_string(self.shards())}},
             1);
  for (const pb::Member::Partition& partition : self.partitions()) {
    const Labels labels = {{"partition", std::to_string(partition.partition())}};
    page.Gauge("steptrace_cluster_partition_state",
               "1, for each partition that it holds, or should.",
               With(labels, "state", StateOf(partition)), 1);
    if (!partition.has_holding()) continue;
    if (partition.has_lag_ns()) {
      page.Gauge("steptrace_cluster_lag_seconds",
                 "It has applied all that Kafka had this long ago.", labels,
                 Seconds(partition.lag_ns()));
    }
    page.Gauge("steptrace_cluster_lag_entries", "Entries of the log that are known to be waiting.",
               labels, partition.lag_entries());
  }
  page.Gauge("steptrace_cluster_kafka_up", "0 if Kafka does not answer for all of its partitions.",
             {}, self.kafka_trouble().empty());
  std::vector<size_t> copies(self.partition_count());
  for (const pb::Member& member : members) {
    for (const pb::Member::Partition& partition : member.partitions())
      copies.at(partition.partition()) += partition.has_holding() && partition.trouble().empty();
    if (&member == &self) continue;
    page.Gauge("steptrace_cluster_peer_up", "0 if another collector does not answer this one.",
               With({}, "peer", member.address()), member.unreachable().empty());
  }
  page.Gauge("steptrace_cluster_least_copies",
             "The fewest collectors that it knows to follow any one partition.", {},
             std::ranges::min(copies));
}

}  // namespace

std::string Expose(const MetricsInput& input) {
  Page page;
  std::map<std::string, bool> simulated;
  size_t left_out = input.ranks.size();
  for (const RankFigures& rank : input.ranks) {
    if (page.series() >= input.max_series) break;
    --left_out;
    AddRank(rank, page);
    simulated[rank.job] |= rank.simulated;
  }
  for (const auto& [job, is_simulated] : simulated) {
    page.Gauge("steptrace_job_simulated", "1 if the job's events were made up by the simulator.",
               {{"training_job", job}}, is_simulated);
  }
  AddJobs(input, page);
  for (const pb::Heartbeat& agent : input.agents) AddAgent(agent, page);
  AddCollector(input, page);
  if (!input.members.empty()) AddCluster(input.members, page);
  page.Gauge("steptrace_collector_ranks_left_out", "Ranks that --max-series keeps off this page.",
             ShardLabel(input), left_out);
  return page.Text();
}

}  // namespace steptrace
