#pragma once

#include "coordinator/context.h"

namespace warren {

// Holds the nodes that share a root to its quota.
//
// Writes take no message, so each node gets an allowance of bytes. The files are measured only when
// the allowances so far might have used the quota up, and a write is refused only once the other
// nodes have given back what they had not spent. Nothing of this is journalled.
class Quotas {
 public:
  explicit Quotas(Context& context);

  void reserve(const CallPtr& call, const pb::Limits& limits);
  void describe(const CallPtr& call, const pb::Limits& limits) const;

 private:
  struct Account {
    std::optional<Size> at_most;  // What the files hold once every allowance is spent.
    absl::btree_map<NodeId, Size> allowances;
  };

  bool overwrites(const pb::Span& span) const;

  Context& job_;
  absl::flat_hash_map<FileId, Account> accounts_;
};

}  // namespace warren
