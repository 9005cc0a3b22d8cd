// Hands a ring to the node's agent, and again to each one that takes its place.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <string>
#include <vector>

namespace steptrace::probe {

class AgentLink {
 public:
  explicit AgentLink(int ring);

  // Offers the ring if no agent has it. It does not wait, not even for an agent that is stopped.
  // Safe from any thread.
  void Offer();
  // Waits that long, or until the agent goes away. For one thread only.
  void Watch(int milliseconds);
  // For a forked child, so that the agent sees the parent end when it does.
  void CloseAll();

 private:
  // A program may close descriptors that it did not open, and then use their numbers again.
  struct Owned {
    explicit Owned(int descriptor = -1);
    bool IsOurs() const;

    int number;
    dev_t device = 0;
    ino_t inode = 0;
  };
  enum State { kAlone, kOffering, kTaken };

  bool OfferTo(const std::string& path);

  const std::vector<std::string> paths_;
  const Owned ring_;
  Owned socket_;
  std::atomic<State> state_ = kAlone;
};

}  // namespace steptrace::probe
