#include "partner_store.h"

#include <fcntl.h>
#include <unistd.h>

namespace warren {
namespace {

constexpr Size kLargestSegment = 1_GiB;

}  // namespace

void PartnerStore::drop(const Path& dir, Copy& copy, const pb::Replica& replica) {
  std::set<Path> unwanted;
  if (replica.start_over()) {
    for (Path& path : Segment::files_in(dir)) unwanted.insert(std::move(path));
    for (const uint32_t id : replica.kept_segments()) unwanted.erase(Segment::file_in(dir, id));
  }
  for (const uint32_t id : replica.freed_segments()) unwanted.insert(Segment::file_in(dir, id));
  for (const Path& path : unwanted) {
    ::unlink(path.c_str());
    copy.unsynced.erase(path);
  }
  if (replica.start_over()) ::rmdir(dir.c_str());
}

void PartnerStore::write(const Path& dir, Copy& copy, const pb::Replica& replica) {
  const SegmentId id{replica.segment()};
  const Size size{replica.segment_size()};
  if (replica.patches().empty()) return;
  require(size <= kLargestSegment, EFBIG);
  make_private_directory(dir);
  const Path path = Segment::file_in(dir, raw(id));
  const Fd file = open_file(path, O_WRONLY | O_CREAT);
  constexpr const char* kContext = "cannot keep the copy";
  check(::ftruncate(file.get(), static_cast<off_t>(size.bytes)), kContext);
  for (const pb::Replica::Patch& patch : replica.patches()) {
    require(size_of(patch.data()) <= size && Size{patch.position()} <= size - size_of(patch.data()),
            EINVAL);
    write_at(file, Offset{patch.position()}, patch.data(), kContext);
  }
  copy.unsynced.insert({path, dir, stage_});
}

void PartnerStore::store(NodeId origin, const pb::Replica& replica, Callback<void> done) {
  const Path dir = partner_copy_in(stage_, origin);
  Copy& copy = copies_[origin];
  if (replica.round() < copy.round) return done(Error{ESTALE});
  // An earlier process may not have synced what it kept.
  if (std::exchange(copy.round, replica.round()) == 0) {
    for (const Path& path : Segment::files_in(dir)) copy.unsynced.insert({path, dir, stage_});
  }
  copy.archive.reset();
  drop(dir, copy, replica);
  const Result<void> written = attempt([&] { write(dir, copy, replica); });
  if (!written || !replica.sync()) return done(written);
  const auto sync = [paths = copy.unsynced] {
    for (const Path& path : paths) {
      const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
      if (file) check(::fsync(file.get()), "cannot sync the copy");
    }
  };
  scheduler_.in_background(
      sync, [&copy, round = copy.round, done = std::move(done)](const Result<void>& result) {
        if (result && copy.round == round) copy.unsynced.clear();
        done(result);
      });
}

Bytes PartnerStore::read(NodeId origin, const Extent& extent) {
  Copy& copy = copies_[origin];
  if (!copy.archive) copy.archive = StageArchive::open(partner_copy_in(stage_, origin));
  return copy.archive->read(extent);
}

}  // namespace warren
