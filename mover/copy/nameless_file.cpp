#include "nameless_file.h"

#include <sys/resource.h>
#include <unistd.h>

namespace warren::copying {
namespace {

constexpr rlim_t kMostOpen = 8192;
constexpr rlim_t kLeftForOthers = 2048;

}  // namespace

NamelessFile::Budget::Budget() {
  rlimit files{};
  check(::getrlimit(RLIMIT_NOFILE, &files), "getrlimit");
  total_ = static_cast<int>(
      std::min(kMostOpen, files.rlim_cur - std::min(files.rlim_cur, kLeftForOthers)));
  left_ = total_;
  // Once there are threads, each growth of the descriptor table stops them all for milliseconds.
  const Fd highest(
      ::fcntl(open_file("/", O_PATH).get(), F_DUPFD_CLOEXEC, total_ + kLeftForOthers / 4));
}

std::unique_ptr<NamelessFile> NamelessFile::create(Budget& budget, const Fd& directory,
                                                   mode_t mode) {
  if (budget.left_ <= 0) return nullptr;
  Fd file(::openat(directory.get(), ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode));
  if (!file) return nullptr;
  --budget.left_;
  return std::make_unique<NamelessFile>(budget, std::move(file));
}

bool NamelessFile::link(const Fd& directory, const std::string& name) const {
  int result = ::linkat(file_.get(), "", directory.get(), name.c_str(), AT_EMPTY_PATH);
  if (result != 0 && errno == ENOENT) {  // Before Linux 6.10, only root may do that.
    result =
        ::linkat(AT_FDCWD, file_.path().c_str(), directory.get(), name.c_str(), AT_SYMLINK_FOLLOW);
  }
  return (result == 0 || errno != EEXIST) && check(result, "link") == 0;
}

}  // namespace warren::copying
