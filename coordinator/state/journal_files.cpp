#include "journal_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "warren/text.h"

namespace warren {
namespace {

// The most that is lost with the coordinator's host, when nothing else asks for a copy.
constexpr Duration kCopyDelay = 250ms;
constexpr const char* kGlobalContext = "cannot write the journal on global";

}  // namespace

JournalFiles::JournalFiles(Scheduler& scheduler, Path local, Path on_global)
    : scheduler_(scheduler),
      local_path_(std::move(local)),
      global_path_(std::move(on_global)),
      local_context_("cannot write " + quote(local_path_.native())),
      copy_alarm_(scheduler, [this] { copy_to_global(); }) {}

Replayed load_journal(const Path& local, const Path& on_global) {
  // A local copy with none on global is left over from a job whose directory has been removed.
  if (!std::filesystem::exists(on_global)) return {};
  auto shared = attempt([&] { return replay(read_file(on_global)); });
  auto own = attempt([&] { return replay(read_file(local)); });
  // A recovery on another host may have gone on from global's copy, in a later epoch.
  const auto reach = [](const Replayed& copy) {
    return std::pair(copy.state.epoch(), copy.position);
  };
  if (own && (!shared || (own->state.job().job_nonce() == shared->state.job().job_nonce() &&
                          reach(*own) >= reach(*shared)))) {
    return std::move(*own);
  }
  if (!shared)
    fail(shared.error().errnum, "cannot read the job's journal: " + shared.error().message);
  shared->whole = false;
  return std::move(*shared);
}

void JournalFiles::close() {
  closed_ = true;
  local_.reset();
  on_global_ = {};
}

bool JournalFiles::append(std::string bytes) {
  if (local_) {
    const auto written = attempt([&] { write_at(*local_, local_size_, bytes, local_context_); });
    local_size_ = local_size_ + size_of(bytes);
    if (!written) {
      spdlog::warn("{}; calls wait for the journal on global instead", written.error().message);
      local_.reset();
    }
  }
  backlog_.bytes += bytes;
  copy_alarm_.ring_within(kCopyDelay);
  return local_ != nullptr;
}

void JournalFiles::replace(std::string bytes) {
  const auto replaced = attempt([&] {
    replace_file(local_path_, bytes);
    local_ = std::make_shared<Fd>(open_file(local_path_, O_WRONLY));
  });
  if (!replaced) local_.reset();
  local_size_ = Offset{bytes.size()};
  backlog_ = {std::move(bytes), true};
}

void JournalFiles::make_durable(Callback<void> done) {
  if (copying_ && backlog_.bytes.empty()) return copy_waiters_.push_back(std::move(done));
  next_waiters_.push_back(std::move(done));
  copy_alarm_.ring_soon();
}

void JournalFiles::copy_to_global() {
  if (copying_ || closed_) return;
  if (backlog_.bytes.empty()) {
    for (const auto& waiter : std::exchange(next_waiters_, {})) waiter({});
    return;
  }
  copying_ = true;
  copy_waiters_ = std::exchange(next_waiters_, {});
  const auto copy = std::make_shared<Backlog>(std::exchange(backlog_, {}));
  const auto write = [this, copy] {
    if (copy->is_whole) {
      on_global_ = {};  // NFS would keep a replaced file that is open, under another name.
      replace_file(global_path_, copy->bytes);
      on_global_ = open_file(global_path_, O_WRONLY | O_DSYNC);
      global_size_ = {};
    } else {
      write_at(on_global_, global_size_, copy->bytes, kGlobalContext);
    }
    global_size_ = global_size_ + size_of(copy->bytes);
  };
  scheduler_.in_background(write, [this, copy](Result<void> result) {
    copying_ = false;
    if (!result) {
      result = system_error(result.error().errnum, kGlobalContext);
      if (!backlog_.is_whole) backlog_ = {std::move(copy->bytes) + backlog_.bytes, copy->is_whole};
      copy_alarm_.ring_within(kCopyDelay);
    }
    for (const auto& waiter : std::exchange(copy_waiters_, {})) waiter(result);
    if (!next_waiters_.empty()) copy_alarm_.ring_soon();
    if (!backlog_.bytes.empty()) copy_alarm_.ring_within(kCopyDelay);
  });
}

void JournalFiles::sync_locally(Callback<void> done) {
  if (!local_) return make_durable(std::move(done));
  scheduler_.in_background(
      [file = local_] { check(::fdatasync(file->get()), "cannot sync the journal"); },
      std::move(done));
}

}  // namespace warren
