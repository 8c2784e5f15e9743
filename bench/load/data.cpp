// The actions on files' contents.

#include <err.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "load.h"
#include "records.h"

namespace bench {
namespace {

constexpr size_t kCheckBytes = size_t{1} << 20U;

class File {
 public:
  File(std::filesystem::path path, int flags)
      : path_(std::move(path)), fd_(open(name(), flags, 0644)) {
    if (fd_ < 0) err(kError, "open %s", name());
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (close(fd_) != 0) err(kError, "close %s", name());
  }

  [[nodiscard]] const char* name() const { return path_.c_str(); }

  [[nodiscard]] size_t size() const {
    struct stat status {};
    if (fstat(fd_, &status) != 0) err(kError, "stat %s", name());
    return status.st_size;
  }

  void write(std::span<const std::byte> bytes, size_t offset) const {
    while (!bytes.empty()) {
      const ssize_t put = pwrite(fd_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (put <= 0) err(kError, "write %s at %zu", name(), offset);
      bytes = bytes.subspan(put);
      offset += put;
    }
  }

  void read(std::span<std::byte> bytes, size_t offset) const {
    while (!bytes.empty()) {
      const ssize_t got = pread(fd_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (got < 0) err(kError, "read %s at %zu", name(), offset);
      if (got == 0) errx(kWrongResult, "%s ends early, at %zu", name(), offset);
      bytes = bytes.subspan(got);
      offset += got;
    }
  }

  void sync() const {
    if (fsync(fd_) != 0) err(kError, "fsync %s", name());
  }

  void evict() const {
    errno = posix_fadvise(fd_, 0, 0, POSIX_FADV_DONTNEED);
    if (errno != 0) err(kError, "evict %s", name());
  }

 private:
  std::filesystem::path path_;
  int fd_;
};

template <typename Visit>
void for_each_file(const Load& load, size_t worker, int flags, Visit visit) {
  const size_t first = load.shared ? 0 : worker * load.files;
  for (size_t number = first; number < first + load.files; ++number) {
    visit(File(load.directories[worker] / file_name(number), flags), number);
  }
}

struct Slice {
  size_t begin = 0;
  size_t end = 0;
};

// The records that fall to a worker when a file is divided into one piece for each of its users.
Slice slice_of(const Load& load, size_t worker) {
  if (!load.shared) return {0, load.records};
  return {load.records * worker / load.workers(), load.records * (worker + 1) / load.workers()};
}

// The records a worker visits in each of its files, in order.
std::vector<size_t> schedule(const Load& load, size_t worker) {
  std::vector<size_t> indices;
  const auto add = [&](Slice slice, size_t step) {
    for (size_t index = slice.begin; index < slice.end; index += step) indices.push_back(index);
  };
  if (load.order == Order::kSequential) {
    add(slice_of(load, worker), 1);
  } else if (load.shared) {
    add({worker, load.records}, load.workers());
  } else {
    add({0, load.records}, 2);
    add({1, load.records}, 2);
  }
  // The order depends on the worker alone, so every contender gets the same one.
  if (load.order == Order::kRandom) std::ranges::shuffle(indices, std::mt19937_64(worker));
  return indices;
}

[[noreturn]] void fail_record(const File& file, size_t offset) {
  errx(kWrongResult, "%s has wrong bytes in the record at %zu", file.name(), offset);
}

}  // namespace

Timed write_files(const Load& load, size_t worker) {
  return [&load, worker, records = Records(load), indices = schedule(load, worker)]() mutable {
    for_each_file(load, worker, O_WRONLY | O_CREAT, [&](const File& file, size_t number) {
      for (const size_t index : indices) {
        file.write(records.make({number, index}), index * load.record_bytes);
        if (load.fsync == Fsync::kEachRecord) file.sync();
      }
      if (load.fsync == Fsync::kBeforeClose) file.sync();
    });
  };
}

Timed read_files(const Load& load, size_t worker) {
  return [&load, worker, records = Records(load), indices = schedule(load, worker),
          buffer = PlacedBuffer(load.record_bytes, load)]() mutable {
    for_each_file(load, worker, O_RDONLY, [&](const File& file, size_t number) {
      for (const size_t index : indices) {
        const size_t offset = index * load.record_bytes;
        file.read(buffer.bytes(), offset);
        if (!records.stamps_match({number, index}, buffer.bytes())) fail_record(file, offset);
      }
    });
  };
}

Timed check_files(const Load& load, size_t worker) {
  const size_t size = load.record_bytes;
  const size_t batch = std::max<size_t>(kCheckBytes / size, 1);
  return [&load, worker, size, batch, records = Records(load),
          buffer = PlacedBuffer(batch * size, load)]() mutable {
    const Slice slice = slice_of(load, worker);
    for_each_file(load, worker, O_RDONLY, [&](const File& file, size_t number) {
      if (const size_t found = file.size(); found != load.file_bytes()) {
        errx(kWrongResult, "%s has %zu bytes, not %zu", file.name(), found, load.file_bytes());
      }
      for (size_t first = slice.begin; first < slice.end; first += batch) {
        const size_t count = std::min(batch, slice.end - first);
        const auto found = buffer.bytes().first(count * size);
        file.read(found, first * size);
        for (size_t i = 0; i < count; ++i) {
          if (std::memcmp(&found[i * size], records.make({number, first + i}).data(), size) != 0) {
            fail_record(file, (first + i) * size);
          }
        }
      }
    });
  };
}

Timed evict_files(const Load& load, size_t worker) {
  return [&load, worker] {
    for_each_file(load, worker, O_RDONLY, [](const File& file, size_t) { file.evict(); });
  };
}

}  // namespace bench
