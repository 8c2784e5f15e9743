#include "stage.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <bit>

#include "warren/lookup.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr Size kLargeWrite = 256_KiB;
// How far ahead of a busy writer segments are made, and how many drained ones are kept.
constexpr Size kLookAhead = 256_MiB;
constexpr Size kMostKept = 2_GiB;
constexpr size_t kMostPreparing = 2;

// At least seven fit, so that one partly filled segment never holds up much. The extra is for the
// header and the slots of whole large writes.
Size segment_size_for(Size capacity) {
  return std::min(Size{std::bit_floor(capacity.bytes / 8)}, 16_MiB) + 16_KiB;
}

}  // namespace

Stage::Stage(Scheduler& scheduler, Path dir, Size capacity)
    : scheduler_(scheduler),
      dir_(std::move(dir)),
      capacity_(capacity),
      segment_size_(segment_size_for(capacity)),
      in_memory_(is_in_memory(dir_)) {
  for (const Path& file : Segment::files_in(dir_)) adopt(file);
  sort_by_stamp(found_.writes);
}

Stage::~Stage() { alive_.reset(); }

void Stage::adopt(const Path& path) {
  auto [segment, contents] = Segment::inherit(path);
  found_.unreadable_records += contents.unreadable_slots;
  if (contents.writes.empty()) {
    if (contents.unreadable_slots == 0) ::unlink(path.c_str());
    return;
  }
  found_.job_nonce = contents.job_nonce;
  found_.writes.insert(found_.writes.end(), contents.writes.begin(), contents.writes.end());
  allocated_ += size_of(segment->memory());
  last_id_ = std::max(last_id_, contents.id);
  in_use_[contents.id].segment = share(std::move(segment));
}

std::shared_ptr<Segment> Stage::share(std::unique_ptr<Segment> segment) {
  return {segment.release(), [this, alive = std::weak_ptr(alive_)](Segment* unused) {
            std::unique_ptr<Segment> owned(unused);
            if (!alive.expired()) recycle(std::move(owned));
          }};
}

void Stage::start(uint64_t job_nonce, SegmentId last_known, Task on_room) {
  job_nonce_ = job_nonce;
  last_id_ = std::max(last_id_, last_known);
  on_room_ = std::move(on_room);
  found_.writes = {};
  prepare_spares();
}

void Stage::prepare_spares() {
  while (!disk_full_ && preparing_ < kMostPreparing &&
         spares_.size() + preparing_ < wanted_spares_ && allocated_ + segment_size_ <= capacity_) {
    ++preparing_;
    allocated_ += segment_size_;
    while (std::filesystem::exists(Segment::file_in(dir_, ++files_made_))) continue;
    const auto on_made = [this, size = segment_size_](Result<std::unique_ptr<Segment>> made) {
      --preparing_;
      names_synced_ = false;
      if (made) {
        warned_ = false;
        spares_.push_back(std::move(*made));
      } else {
        allocated_ -= size;
        on_disk_full(made.error(), size);
      }
      prepare_spares();
      on_room_();
    };
    scheduler_.in_background([dir = dir_, number = files_made_,
                              size = segment_size_] { return Segment::create(dir, number, size); },
                             on_made);
  }
}

void Stage::on_disk_full(const Error& error, Size wanted) {
  const bool has_nothing = in_use_.empty() && spares_.empty();
  if (has_nothing && wanted > kLargestWrite) {
    segment_size_ = std::min(segment_size_, segment_size_for(wanted * 4));
    return;
  }
  if (has_nothing && !std::exchange(warned_, true)) spdlog::warn("{}; writers wait", error.message);
  if (std::exchange(disk_full_, true)) return;
  scheduler_.after(1s, [this] {
    disk_full_ = false;
    prepare_spares();
  });
}

void Stage::seal(const Segment& segment) {
  in_use_.at(segment.id()).sealed = true;
  newly_sealed_.push_back(segment.id());
}

void Stage::seal() {
  if (current_ != nullptr) seal(*std::exchange(current_, nullptr));
  for (const Segment* segment : std::exchange(taken_back_, {})) seal(*segment);
}

Segment* Stage::begin_segment() {
  if (spares_.empty()) return nullptr;
  Segment* segment = spares_.back().get();
  last_id_ = successor(last_id_);
  segment->begin(last_id_, job_nonce_);
  in_use_[last_id_] = {share(std::move(spares_.back())), false};
  spares_.pop_back();
  prepare_spares();
  // Since its last use, the kernel may have written the next one back and so protected its pages.
  if (!in_memory_ && !spares_.empty())
    scheduler_.offload([memory = spares_.back()->memory()] { Segment::fault_in(memory); }, [] {});
  return segment;
}

void Stage::roll() {
  if (current_ != nullptr) seal(*current_);
  current_ = begin_segment();
}

Segment* Stage::lend(Size room, SegmentId preferred) {
  if (room > room_in_spare()) return nullptr;
  std::stable_partition(taken_back_.begin(), taken_back_.end(),
                        [&](const Segment* segment) { return segment->id() != preferred; });
  while (!taken_back_.empty()) {
    Segment* segment = taken_back_.back();
    taken_back_.pop_back();
    if (size_of(segment->free_space()) >= room) return segment;
    seal(*segment);
  }
  if (spares_.empty()) look_further_ahead(room);
  return begin_segment();
}

void Stage::take_back(Segment& segment) {
  full_ || segment.is_busy() ? seal(segment) : taken_back_.push_back(&segment);
}

MutableBytes Stage::landing_zone() {
  if (current_ == nullptr || !in_memory_) return {};
  // The end of a segment is worth less than the copies that it would cost.
  if (streaming_ && size_of(current_->free_space()) < kLargestWrite && !spares_.empty() &&
      segment_size_ > kLargestWrite * 4) {
    roll();
  }
  return size_of(current_->free_space()) >= kLargestWrite ? current_->free_space() : MutableBytes{};
}

void Stage::look_further_ahead(Size wanted) {
  // The look-ahead grows each time that a writer catches up with it.
  if (spares_.empty() && !in_use_.empty() && std::exchange(caught_up_at_, last_id_) != last_id_) {
    wanted_spares_ = std::min<size_t>(wanted_spares_ * 2, kLookAhead.bytes / segment_size_.bytes);
  }
  wanted_spares_ = std::max<size_t>(wanted_spares_, wanted.bytes / room_in_spare().bytes + 1);
  prepare_spares();
}

Size Stage::room_in_spare() const {
  return segment_size_ - records::kHeaderSize - records::kSlotSize;
}

bool Stage::has_room_for(Size size) {
  const Size here = current_ != nullptr ? size_of(current_->free_space()) : Size{};
  if (here + room_in_spare() * spares_.size() >= size) return true;
  look_further_ahead(size);
  if (preparing_ == 0) {
    seal();
    full_ = true;
  }
  return false;
}

void Stage::append(FileId file, Offset offset, Bytes data, absl::FunctionRef<Stamp()> next_stamp,
                   absl::FunctionRef<void(const Extent&)> staged) {
  const Size size = size_of(data);
  streaming_ = size >= kLargeWrite;
  while (!data.empty()) {
    if (current_ == nullptr || current_->free_space().empty()) roll();
    const Bytes piece = data.first(std::min(data.size(), current_->free_space().size()));
    const Stamp stamp = next_stamp();
    const Address address = current_->append(file, offset, piece, stamp);
    staged({{offset, offset + size_of(piece)}, {}, address, stamp});
    offset = offset + size_of(piece);
    data = data.subspan(piece.size());
  }
  // The next write probably follows on, and can then drain without a copy.
  if (!streaming_) return;
  current_->align_for(offset);
  scheduler_.soon([this, size] { warm_up(size); });
}

void Stage::append_creation(FileId file, Stamp stamp) {
  if (current_ == nullptr || current_->free_space().empty()) roll();
  current_->append(file, {}, std::string_view(""), stamp);
}

// The application takes about as long to make its next request as this takes, and the copy is then
// twice as fast.
void Stage::warm_up(Size size) const {
  constexpr size_t kCacheLine = 64;
  const Bytes next = current_ != nullptr ? current_->free_space() : Bytes();
  for (size_t at = 0; at < std::min(next.size(), size.bytes); at += kCacheLine)
    __builtin_prefetch(&next[at], 1, 2);
}

void Stage::read(const Extent& extent, Slices& slices) const {
  const InUse* found = lookup(in_use_, segment_of(extent.address));
  if (found == nullptr) fail(ENODATA, "its data is missing from the stage");
  slices.parts.push_back(found->segment->read(extent));
  if (slices.owners.empty() || slices.owners.back() != found->segment) {
    slices.owners.push_back(found->segment);
  }
}

const Segment* Stage::holding(const Extent& extent) const {
  const InUse* found = lookup(in_use_, segment_of(extent.address));
  return found != nullptr && found->segment->number() != 0 ? found->segment.get() : nullptr;
}

const Segment* Stage::first_from(SegmentId id) const {
  const auto found = in_use_.lower_bound(id);
  return found != in_use_.end() ? found->second.segment.get() : nullptr;
}

Address Stage::end() const {
  if (in_use_.empty()) return {};
  const Segment& last = *in_use_.rbegin()->second.segment;
  return address_in(last.id(), last.data_end());
}

void Stage::sync(const Callback<void>& done) {
  std::vector<std::shared_ptr<Segment>> segments;
  std::vector<SegmentId> finished;
  for (const auto& [id, entry] : in_use_) {
    if (entry.synced) continue;
    segments.push_back(entry.segment);
    if (entry.sealed) finished.push_back(id);
  }
  const uint32_t files = files_made_;
  const Address covered = end();
  const auto work = [segments, dir = names_synced_ ? Path() : dir_] {
    for (const auto& segment : segments) segment->sync();
    if (!dir.empty()) check(::fsync(open_file(dir, O_RDONLY).get()), "cannot sync the stage");
  };
  scheduler_.in_background(work, [=, this, idle = preparing_ == 0](const Result<void>& result) {
    for (const SegmentId id : result ? finished : std::vector<SegmentId>{}) {
      if (InUse* entry = lookup(in_use_, id)) entry->synced = true;
    }
    if (result) synced_end_ = std::max(synced_end_, covered);
    if (result && idle && files == files_made_) names_synced_ = true;
    done(result);
  });
}

std::vector<SegmentId> Stage::sealed() const {
  std::vector<SegmentId> ids;
  for (const auto& [id, entry] : in_use_) {
    if (entry.sealed) ids.push_back(id);
  }
  return ids;
}

void Stage::free(SegmentId id) {
  const InUse* entry = lookup(in_use_, id);
  if (entry == nullptr || !entry->sealed) return;
  entry->segment->mark_free();
  in_use_.extract(id);
}

void Stage::recycle(std::unique_ptr<Segment> segment) {
  const Size size = size_of(segment->memory());
  if (size == segment_size_ && segment->number() != 0 && !segment->is_busy() &&
      allocated_ <= capacity_ && segment_size_ * spares_.size() < kMostKept) {
    // The last stays next in line, since it has been faulted in for that.
    spares_.insert(spares_.end() - (spares_.empty() ? 0 : 1), std::move(segment));
  } else {
    ::unlink(segment->path().c_str());
    allocated_ -= size;
    prepare_spares();
  }
  if (used() <= std::min(allocated_, capacity_) / 4 * 3) full_ = false;
  scheduler_.soon(on_room_);
}

}  // namespace warren
