#include "resume_log.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "../backing.h"
#include "warren/checksum.h"
#include "warren/text.h"

namespace warren::copying {
namespace {

// For FUSE, where inode numbers may last no longer than the mount.
constexpr uint64_t kAnyDirectory = 1;

// A server may give this user's files another owner, but then it gives the copy the same.
bool is_own_log(const Path& path, const Path& copy) {
  const auto is_own = attempt([&] {
    const auto log = look_up(AT_FDCWD, path.c_str());
    if (!log || !S_ISREG(log->stx_mode)) return false;
    const auto made = look_up(AT_FDCWD, copy.c_str());
    return log->stx_uid == ::geteuid() || (made && made->stx_uid == log->stx_uid);
  });
  return is_own && *is_own;
}

// Tells it from a later directory of that name, even with the same inode number.
uint64_t receipt_for_directory(const Path& directory) {
  const Fd parent = open_file(directory.parent_path() / ".", O_PATH);
  const Fd opened = open_at(parent, directory.filename().c_str(), O_PATH, "open the directory");
  struct statfs filesystem {};
  check(::fstatfs(opened.get(), &filesystem), "statfs");
  if (filesystem.f_type == FUSE_SUPER_MAGIC) return kAnyDirectory;
  return checksum(status_of(opened).identity.SerializeAsString());
}

Receipts parse(const std::string& bytes) {
  Receipts receipts;
  for (size_t at = 0; at + sizeof(uint64_t) <= bytes.size(); at += sizeof(uint64_t)) {
    uint64_t receipt = 0;
    std::memcpy(&receipt, &bytes[at], sizeof receipt);
    receipts.insert(receipt);
  }
  return receipts;
}

}  // namespace

uint64_t receipt_for(const Status& source, const Status& target, uint64_t style) {
  return digest({version_of(source), static_cast<uint64_t>(source.stx_ctime.tv_sec),
                 source.stx_ctime.tv_nsec, version_of(target), target.stx_mode, style});
}

bool is_log_of(const Path& path, const Path& copy) {
  const auto matches = attempt([&] {
    if (!is_own_log(path, copy)) return false;
    const Receipts receipts = parse(read_file(path));
    // A run that was killed at once has made the directory, but nothing in it.
    return receipts.empty()
               ? read_directory(open_file(copy, O_RDONLY | O_DIRECTORY)).empty()
               : receipts.contains(kAnyDirectory) || receipts.contains(receipt_for_directory(copy));
  });
  return matches && *matches;
}

ResumeLog::ResumeLog(Path path, const Path& copy) : path_(std::move(path)), copy_(copy) {
  if (path_.empty()) return;
  Fd file(::open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
  if (!file) return;
  const Status status = cached_status(file);
  // A server may give a new file another owner, so an empty one is taken on trust.
  if (!S_ISREG(status.stx_mode) || status.stx_nlink != 1 ||
      (status.stx_size != 0 && !is_own_log(path_, copy))) {
    return;
  }
  file_ = std::move(file);
  end_ = Offset{status.stx_size}.floor(Size{sizeof(uint64_t)});
}

Receipts ResumeLog::read() const {
  return end_ == Offset{} ? Receipts{} : parse(read_file(file_.path()));
}

void ResumeLog::note_directory() {
  if (!file_ || std::exchange(noted_directory_, true)) return;
  const auto receipt = attempt([this] { return receipt_for_directory(copy_); });
  if (receipt) append({&*receipt, 1});
}

void ResumeLog::append(std::span<const uint64_t> receipts) {
  if (!file_) return;
  const Bytes bytes(reinterpret_cast<const char*>(receipts.data()), receipts.size_bytes());
  if (attempt([&] { write_at(file_, end_, bytes, "write"); })) end_ = end_ + size_of(bytes);
}

void ResumeLog::remove(bool keep_time) {
  if (!std::exchange(file_, {})) return;
  const std::string context = "cannot remove " + quote(path_.native());
  const Path directory = path_.parent_path() / ".";
  const auto before = look_up(AT_FDCWD, directory.c_str());
  const Fd handle(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  with_owner_access(directory, [&] {
    if (::unlink(path_.c_str()) != 0 && errno != ENOENT) check(-1, context);
  });
  if (keep_time && before) {
    const std::array times{timespec{0, UTIME_OMIT}, time_of(before->stx_mtime)};
    check(::utimensat(AT_FDCWD, directory.c_str(), times.data(), 0), context);
  }
  if (handle && ::fsync(handle.get()) != 0 && errno != EINVAL) check(-1, context);
}

}  // namespace warren::copying
