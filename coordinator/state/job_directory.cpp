#include "job_directory.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include "warren/text.h"
#include "warren/xattrs.h"

namespace warren {

void JobDirectory::create() const {
  make_warren_directory(global_);
  make_private_directory(global_.locate(paths_.dir).path);
  const Path files = global_.locate(paths_.files()).path;
  make_private_directory(files);
  // A file inherits from the directory that the job put it in, not from where it drains.
  check(::chmod(files.c_str(), S_IRWXU), "cannot change its mode");
  ::removexattr(files.c_str(), std::string(kDefaultAcl).c_str());
}

JobDirectory::JobDirectory(Scheduler& scheduler, const GlobalDir& global, const JobPaths& paths)
    : global_(global), paths_(paths) {
  // Another job that ends may remove `.warren` just after it was found.
  Result<void> created = attempt([this] { create(); });
  for (int again = 0; again < 3 && !created && created.error().errnum == ENOENT; ++again) {
    created = attempt([this] { create(); });
  }
  if (!created) {
    const int errnum = created.error().errnum;
    fail(errnum, system_error(errnum, "cannot create " + quote(paths.dir) + " on global").message +
                     "; give --global a directory that you may write");
  }
  lock_.emplace(scheduler, global, paths);
}

void JobDirectory::place_marker(uint64_t job_nonce) const {
  global_.open(paths_.marker(job_nonce), O_WRONLY | O_CREAT);
}

void JobDirectory::remove() {
  lock_->release();
  const Path dir = global_.locate(paths_.dir).path;
  std::error_code ignored;
  // The journal goes first: without it, what remains is no job.
  std::filesystem::remove(journal(), ignored);
  std::filesystem::remove_all(dir, ignored);
  std::filesystem::remove(dir.parent_path(), ignored);
}

}  // namespace warren
