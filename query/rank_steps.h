// Reading a job's steps for the questions that compare them.
#pragma once

#include <vector>

#include "analysis/lateness.h"
#include "query/job_view.h"

namespace steptrace {

// The whole steps of every rank that passes, from the records for each job and step.
struct RankSteps {
  // By rank.
  std::vector<Member> members;
  // By attempt and number.
  std::vector<StepOfRanks> steps;
  // How many of the job's steps each stands for.
  double weight = 1;
};

// Past `most_rows` steps of single ranks, it reads short runs that are spread evenly over the
// steps.
absl::StatusOr<RankSteps> ReadRankSteps(const JobView& view, size_t most_rows);

// One step of the job, as its lowest few ranks have it. Ranks keep in step, so a few are enough.
struct JobPeriod {
  uint32_t attempt;
  int64_t number;
  // Their mean, less checkpoints and evaluation. Where only some ranks pause, the rest wait for
  // them in that step or the next, so it is that of the rank which paused longest.
  double period_ns;
};

// In order. Traces count, unless only logs time the job or they time many more steps.
absl::StatusOr<std::vector<JobPeriod>> ReadPeriods(const JobView& view);

// Fails with kNotFound if the filter leaves no step.
absl::Status CheckMatches(const JobView& view);
// Whether all of its steps are from logs.
bool OnlyLogs(const JobView& view);

// The view with only the lowest `count` of its ranks.
JobView LowestRanks(const JobView& view, size_t count);

}  // namespace steptrace
