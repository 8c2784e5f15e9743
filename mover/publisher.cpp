// Taking a batch through its steps. publisher_steps.cpp applies each.
#include "publisher.h"

#include <fcntl.h>
#include <unistd.h>

#include <deque>

#include "attributes.h"
#include "warren/text.h"

namespace warren {
namespace {

// Until a batch ends, readers are sent to where its files used to be.
constexpr Duration kUsualBatch = 250ms;
constexpr Duration kLongestBatch = 1s;
// An NFS client locks the job directory for each unlink, and lookups that wait together get past
// it together. So files are prepared in waves.
constexpr size_t kWave = 24;
// A new file, which no other step has anything to do with until it is in place.
bool can_prepare(const Action& action) {
  return action.step.has_commit() && !action.destination.empty() && !action.replaced &&
         !action.may_repeat;
}

}  // namespace

Publisher::Publisher(const GlobalDir& dir, const JobPaths& paths, size_t max_name)
    : dir_(dir), job_(Path(paths.dir).filename()), max_name_(max_name), helpers_(2 * kWave) {}

std::future<bool> Publisher::start(std::function<bool()> work) {
  if (dir_.is_local()) return std::async(std::launch::deferred, std::move(work));
  const auto task = std::make_shared<std::packaged_task<bool()>>(std::move(work));
  std::future<bool> result = task->get_future();
  helpers_.submit([task] { (*task)(); });
  return result;
}

void Publisher::finish_unlinking() {
  if (unlinking_.valid()) unlinking_.get();
}

BatchResult Publisher::publish(const Batch& batch) {
  BatchResult result;
  const auto age = [began = std::chrono::steady_clock::now()] {
    return std::chrono::steady_clock::now() - began;
  };
  std::deque<std::future<bool>> preparations;
  for (const Action& action : batch.actions) {
    // Only the moves need keep their order. Over a network, the rest is worth doing ahead.
    if (preparations.size() <= kWave / 2 && (result.published.empty() || age() < kUsualBatch)) {
      const auto rest =
          std::span(batch.actions).subspan(result.published.size() + preparations.size());
      for (const Action& next : rest.first(std::min(kWave, rest.size())))
        preparations.push_back(start([this, &next] { return prepare(next); }));
    }
    if (preparations.empty()) break;
    const bool prepared = preparations.front().get();
    preparations.pop_front();
    // If a later step came first, repeating this one after a crash could undo it.
    if (!prepared) finish_unlinking();
    may_unlink_later_ = prepared;
    auto published = attempt([&] { return apply(action, prepared); });
    if (!published) {
      result.error = published.error();
      break;
    }
    result.published.push_back(std::move(*published));
    // After a conflict or a copy, later steps may look for the wrong path or the wrong file.
    const pb::Published& last = result.published.back();
    const bool copied = last.has_identity() && action.file.identity &&
                        !same_file(last.identity(), *action.file.identity);
    if (copied || !last.conflict().empty() || age() > kLongestBatch) break;
  }
  for (const auto& unused : preparations) unused.wait();
  finish_unlinking();
  if (const auto settled = attempt([&] { settle(batch); }); !settled) return {{}, settled.error()};
  return result;
}

void Publisher::settle(const Batch& batch) const {
  for (const std::string& path : batch.garbage) ::unlink(dir_.locate(path).c_str());
  for (const auto& [path, mtime] : batch.directory_times) {
    // It may be gone, or not be there yet, or be someone else's.
    const std::array times{timespec{0, UTIME_OMIT}, to_timespec(mtime)};
    // An NFS server has made each change durable before it answers.
    if (dir_.is_nfs()) {
      std::ignore = attempt([&, &path = path] {
        ::utimensat(AT_FDCWD, dir_.locate(path).c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
      });
      continue;
    }
    const auto dir = attempt([&, &path = path] { return dir_.open(path, O_RDONLY | O_DIRECTORY); });
    if (!dir) continue;
    ::futimens(dir->get(), times.data());
    if (::fsync(dir->get()) != 0 && errno != EINVAL) check(-1, "sync " + quote(path));
  }
}

bool Publisher::prepare(const Action& action) const {
  const auto work = [&] {
    const auto status = find(action.file);
    require(status.has_value(), ENOENT);
    set_size(action, *status);
    match_attributes(dir_.locate(action.file.path).path, status->attr, action.step.attr(),
                     action.step.xattrs());
  };
  return can_prepare(action) && attempt(work);
}

}  // namespace warren
