#include "directory_cache.h"

#include "warren/lookup.h"

namespace warren {

void DirectoryCache::lookup(pb::Request request, Link::Answer answer) {
  constexpr size_t kMostLeases = 4096;
  std::pair key{request.lookup().dir(), request.lookup().name()};
  const Instant now = scheduler_.now();
  if (const Lease* lease = warren::lookup(leases_, key); lease != nullptr && now < lease->until) {
    return answer(lease->reply);
  }
  files_.call(std::move(request), [this, now, key = std::move(key),
                                   answer = std::move(answer)](Result<pb::Reply> reply) {
    if (reply && reply->lease() > 0 && suspensions_ == 0) {
      if (leases_.size() == kMostLeases) leases_.clear();
      leases_[key] = {*reply, now + Duration(reply->lease())};
    }
    answer(std::move(reply));
  });
}

Link::Answer DirectoryCache::suspend_until(Link::Answer answer) {
  leases_.clear();
  ++suspensions_;
  return [this, answer = std::move(answer)](Result<pb::Reply> reply) {
    --suspensions_;
    answer(std::move(reply));
  };
}

}  // namespace warren
