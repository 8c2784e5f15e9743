#include "allowance.h"

namespace warren {

void Allowance::ask(FileId file, Range range, Callback<void> done) {
  if (std::exchange(asking_, true)) return;
  left_ = Size{};
  pb::Request request;
  request.mutable_reserve()->set_file(raw(file));
  request.mutable_reserve()->set_begin(range.begin.bytes);
  request.mutable_reserve()->set_end(range.end.bytes);
  link_.call(std::move(request), [this, done = std::move(done)](const Result<pb::Reply>& reply) {
    asking_ = false;
    if (reply) left_ = Size{reply->allowance()};
    without_value(done)(reply);
  });
}

void Allowance::give_back() {
  // A question gives the share up too. A second message would give up the answer to it, unspent or
  // not.
  if (asking_) return;
  left_ = Size{};
  pb::Request request;
  request.mutable_reserve();
  link_.tell(std::move(request));
}

}  // namespace warren
