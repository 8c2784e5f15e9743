#pragma once

#include <span>
#include <vector>

#include "warren/extent_map.h"
#include "warren/result.h"
#include "wire.pb.h"

namespace warren {

constexpr uint32_t kWireVersion = 1;

// Limits, all well above real use. A peer that passes one is refused.
constexpr Size kMaxRequestSize = 16_MiB;
constexpr Size kMaxNoticeSize = 1_GiB;  // A directory is listed in one message.
constexpr Size kMaxFetchSize = 4_MiB;
constexpr size_t kMaxExtentsPerMessage = 65536;

// Data drains in aligned chunks, which are a multiple of every page size that Linux has.
constexpr Size kChunkSize = 1_MiB;

// How long a request waits for a silent node before it fails with EIO.
constexpr Duration kNodeTimeout = 20s;
constexpr Duration kHeartbeat = 2s;
// Global cannot fence. So a node starts no write there unless the coordinator has answered a
// request that it sent this recently, and no node is declared dead until it was silent for longer.
constexpr Duration kWriteLease = 5s;
constexpr Duration kSilenceBeforeDeath = kWriteLease + 1s;

void encode(std::span<const Extent> extents, pb::Extents& columns);
// Throws EBADMSG unless every extent is a sane range of a file.
std::vector<Extent> decode(const pb::Extents& columns);

pb::Error encode(const Error& error);
Error decode(const pb::Error& error);

pb::Name name_in(FileId dir, std::string_view name);
pb::Claim claim_of(FileId file, Stamp made_at);

bool same_file(const pb::Identity& a, const pb::Identity& b);

}  // namespace warren
