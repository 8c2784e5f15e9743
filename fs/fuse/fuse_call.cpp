#include "fuse_call.h"

#include <fmt/format.h>

#include <csignal>

#include "warren/posix.h"

namespace warren {
namespace {

// The kernel interrupts a request once, so a later kill has to be looked for.
constexpr Duration kCheckInterval = 100ms;

// A fatal signal leaves SIGKILL pending for each thread of its process.
bool is_dying(pid_t thread) {
  const auto status = attempt([&] { return read_file(fmt::format("/proc/{}/status", thread)); });
  if (!status) return true;  // In another pid namespace, where any signal has to count.
  constexpr std::string_view kField = "\nSigPnd:";
  const size_t field = status->find(kField);
  return field == std::string::npos ||
         (std::strtoull(&(*status)[field + kField.size()], nullptr, 16) >> (SIGKILL - 1U) & 1U) !=
             0;
}

}  // namespace

std::shared_ptr<FuseCall> FuseCall::start(Scheduler& scheduler, fuse_req_t request) {
  auto call = std::make_shared<FuseCall>(scheduler, request);
  const auto on_interrupt = [](fuse_req_t, void* data) {
    // libfuse holds the request's lock here, so the answer must come later.
    const auto self = static_cast<FuseCall*>(data)->shared_from_this();
    self->scheduler_.soon([self] {
      if (self->request_ != nullptr && self->on_signal_) std::exchange(self->on_signal_, nullptr)();
      self->check_for_death();
    });
  };
  fuse_req_interrupt_func(request, on_interrupt, call.get());
  return call;
}

fuse_req_t FuseCall::take() { return std::exchange(request_, nullptr); }

void FuseCall::check_for_death() {
  if (request_ == nullptr) return;
  if (!is_dying(fuse_req_ctx(request_)->pid)) {
    return scheduler_.after(kCheckInterval,
                            [self = shared_from_this()] { self->check_for_death(); });
  }
  abandoned_ = true;
  fuse_reply_err(take(), EINTR);
}

}  // namespace warren
