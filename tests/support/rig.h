// An applier over a real store, with a clock of the test's own.
#pragma once

#include "collector/applier.h"
#include "query/answers.h"
#include "tests/support/traces.h"

namespace steptrace {

class Rig {
 public:
  Rig() { Reopen(); }

  void Reopen() {
    applier_.reset();
    store_.reset();
    store_ = Must(Store::Open(folder_.path(), {.min_free_bytes = 0}));
    metrics_ = std::make_unique<RollingMetrics>(RollingOptions());
    applier_ = std::make_unique<Applier>(*store_, metrics_.get());
    Must(applier_->Resume(now_ns));
  }

  std::vector<pb::Receipt::Outcome> Apply(const std::vector<pb::Batch>& batches) {
    pb::UploadRequest request;
    request.mutable_batches()->Add(batches.begin(), batches.end());
    const auto responses = Must(applier_->Apply({&request, 1}, ++now_ns));
    std::vector<pb::Receipt::Outcome> outcomes;
    for (const pb::Receipt& receipt : responses[0].receipts())
      outcomes.push_back(receipt.outcome());
    return outcomes;
  }
  void Tidy() { Must(applier_->Tidy(now_ns, 0)); }

  std::vector<pb::StepRow> Steps(pb::StepsRequest request = {}) const {
    if (request.job().empty()) request.set_job("job");
    std::vector<pb::StepRow> rows;
    Must(AnswerSteps(store_->Read(), request, [&](const pb::StepsResponse& page) {
      rows.insert(rows.end(), page.rows().begin(), page.rows().end());
      return absl::OkStatus();
    }));
    return rows;
  }
  std::vector<std::string> Problems() const {
    const pb::VerifyResponse answer = Must(AnswerVerify(store_->Read(), {}));
    return {answer.problems().begin(), answer.problems().end()};
  }
  pb::JobRow FirstJob() const { return Must(AnswerJobs(store_->Read(), {})).jobs().at(0); }
  Store& store() const { return *store_; }
  Applier& applier() const { return *applier_; }
  std::vector<RankFigures> Ranks() const { return metrics_->Collect(); }

  int64_t now_ns = 1'800'000'000 * kSecond;

 private:
  TempFolder folder_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<RollingMetrics> metrics_;
  std::unique_ptr<Applier> applier_;
};

inline std::vector<pb::Batch> BatchesOf(const std::string& text, const std::string& job = "job",
                                        const EncodeOptions& options = {}) {
  CaptureDraft draft = Must(ReadText(text));
  draft.job = job;
  return EncodeCapture(std::move(draft), options);
}

inline std::string RankTrailer(int64_t rank) {
  return fmt::format(R"(, "distributedInfo": {{"rank": {}}})", rank);
}

}  // namespace steptrace
