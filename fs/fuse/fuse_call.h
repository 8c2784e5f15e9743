#pragma once

#include <memory>

#include "fuse.h"
#include "warren/scheduler.h"

namespace warren {

// A FUSE request whose answer must wait. Once a server has read a request, the kernel does not let
// even a killed process go until it is answered. So this answers for it, if it is killed.
//
// Other signals change nothing, since programs do not expect EINTR from files.
class FuseCall : public std::enable_shared_from_this<FuseCall> {
 public:
  static std::shared_ptr<FuseCall> start(Scheduler& scheduler, fuse_req_t request);
  FuseCall(Scheduler& scheduler, fuse_req_t request) : scheduler_(scheduler), request_(request) {}

  // For calls that any signal ends.
  void on_signal(Task task) { on_signal_ = std::move(task); }
  std::shared_ptr<const bool> abandoned() { return {shared_from_this(), &abandoned_}; }
  // The request to answer now, or null if its process was killed.
  fuse_req_t take();

  // A callback that answers with the error, or else calls `reply(request, value)`.
  template <class Reply>
  auto answer(Reply reply) {
    return [self = shared_from_this(), reply = std::move(reply)](auto&& result) {
      fuse_req_t request = self->take();
      if (request == nullptr) return;
      result ? void(reply(request, *result)) : void(fuse_reply_err(request, result.error().errnum));
    };
  }
  // A callback that answers with success or the error.
  auto answer() {
    return [self = shared_from_this()](const auto& result) {
      if (fuse_req_t request = self->take())
        fuse_reply_err(request, result ? 0 : result.error().errnum);
    };
  }

 private:
  void check_for_death();

  Scheduler& scheduler_;
  fuse_req_t request_;
  Task on_signal_;
  bool abandoned_ = false;
};

}  // namespace warren
