// Interleaved writers on one file, and a checker for the result.
//
// The file is COUNT records of SIZE bytes. Every PATH names the same file, each through its own
// mount; with N paths, process i writes records i, i+N, ... No byte is written twice and none is
// zero, so any wrong byte is a lost write.

#include <err.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

namespace {

constexpr int kWrongBytes = 1;
constexpr int kError = 2;
constexpr off_t kLargestNumber = off_t{1} << 30;

constexpr const char* kModesHelp = R"(Modes:
  rdwr    buffered, O_RDWR        wronly  buffered, O_WRONLY
  direct  O_DIRECT                sync    O_SYNC, O_RDWR
  lock    O_RDWR with an fcntl byte-range lock around each write
  check   print the number of wrong, missing or surplus bytes in each PATH
A writing mode first empties the file; with the suffix +trunc it also sets the final size, and
with +keep it writes over what is there. It prints the seconds from the common start to the last
close.
Exit status: 0 success, 1 wrong bytes found, 2 error.)";

struct Layout {
  off_t record_size = 0;
  off_t records = 0;

  [[nodiscard]] off_t total() const { return record_size * records; }
};

enum class Start { kEmpty, kFinalSize, kAsFound };

struct Mode {
  int open_flags = 0;
  bool locks = false;
  Start start = Start::kEmpty;
};

struct Pipe {
  Pipe() {
    if (pipe(ends.data()) != 0) err(kError, "pipe");
  }

  // Returns once every process has called this or exited.
  void wait_for_all() const {
    leave();
    char byte = 0;
    if (read(ends[0], &byte, 1) < 0) err(kError, "read");
  }
  void leave() const { close(ends[1]); }

  std::array<int, 2> ends{};
};

std::map<std::string, Mode> writing_modes() {
  const std::map<std::string, Mode> plain = {{"rdwr", {O_RDWR}},
                                             {"wronly", {O_WRONLY}},
                                             {"direct", {O_WRONLY | O_DIRECT}},
                                             {"sync", {O_RDWR | O_SYNC}},
                                             {"lock", {O_RDWR, true}}};
  auto modes = plain;
  for (const auto& [name, mode] : plain) {
    modes[name + "+trunc"] = {mode.open_flags, mode.locks, Start::kFinalSize};
    modes[name + "+keep"] = {mode.open_flags, mode.locks, Start::kAsFound};
  }
  return modes;
}

unsigned char pattern(off_t offset) {
  return static_cast<unsigned char>((static_cast<uint64_t>(offset) * 0x9E3779B97F4A7C15U) >> 56 |
                                    1);
}

off_t wrong_bytes(const std::string& path, Layout layout) {
  const int fd = open(path.c_str(), O_RDONLY);
  if (fd < 0) err(kError, "%s", path.c_str());
  std::vector<unsigned char> buffer(size_t{1} << 16);
  off_t offset = 0;
  off_t wrong = 0;
  while (const ssize_t got = read(fd, buffer.data(), buffer.size())) {
    if (got < 0) err(kError, "read %s", path.c_str());
    for (ssize_t i = 0; i < got; ++i, ++offset) {
      if (offset >= layout.total() || buffer[i] != pattern(offset)) ++wrong;
    }
  }
  close(fd);
  return wrong + std::max<off_t>(layout.total() - offset, 0);
}

int check(const std::vector<std::string>& paths, Layout layout) {
  int result = 0;
  for (const auto& path : paths) {
    const off_t wrong = wrong_bytes(path, layout);
    std::printf("%jd\n", static_cast<intmax_t>(wrong));
    if (wrong != 0) result = kWrongBytes;
  }
  return result;
}

void set_lock(int fd, short type, off_t offset, off_t length) {
  struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = length};
  if (fcntl(fd, F_SETLKW, &range) != 0) err(kError, "fcntl");
}

void write_records(int fd, Layout layout, Mode mode, off_t first, off_t step) {
  const off_t size = layout.record_size;
  std::vector<unsigned char> record(size);
  for (off_t offset = first * size; offset < layout.total(); offset += step * size) {
    for (off_t i = 0; i < size; ++i) record[i] = pattern(offset + i);
    if (mode.locks) set_lock(fd, F_WRLCK, offset, size);
    for (off_t done = 0; done < size;) {
      const ssize_t put = pwrite(fd, &record[done], size - done, offset + done);
      if (put <= 0) err(kError, "write at %jd", static_cast<intmax_t>(offset + done));
      done += put;
    }
    if (mode.locks) set_lock(fd, F_UNLCK, offset, size);
  }
}

void prepare(const std::string& path, Layout layout, Start start) {
  const int fd =
      open(path.c_str(), O_WRONLY | O_CREAT | (start == Start::kAsFound ? 0 : O_TRUNC), 0644);
  if (fd < 0 || (start == Start::kFinalSize && ftruncate(fd, layout.total()) != 0) ||
      close(fd) != 0) {
    err(kError, "%s", path.c_str());
  }
}

int write_interleaved(const std::vector<std::string>& paths, Layout layout, Mode mode) {
  prepare(paths[0], layout, mode.start);
  const Pipe opened;
  const Pipe started;
  const auto writers = std::ssize(paths);
  for (off_t writer = 0; writer < writers; ++writer) {
    const pid_t child = fork();
    if (child < 0) err(kError, "fork");
    if (child > 0) continue;
    const char* path = paths[writer].c_str();
    const int fd = open(path, mode.open_flags);
    if (fd < 0) err(kError, "%s", path);
    opened.leave();
    started.wait_for_all();
    write_records(fd, layout, mode, writer, writers);
    if (close(fd) != 0) err(kError, "close %s", path);
    _exit(0);
  }
  opened.wait_for_all();
  const auto start = std::chrono::steady_clock::now();
  started.leave();
  int result = 0;
  for (int status = 0; wait(&status) > 0;) {
    if (status != 0) result = kError;
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::printf("%.3f\n", elapsed.count());
  return result;
}

}  // namespace

int main(int argc, char** argv) try {
  const auto modes = writing_modes();
  Layout layout;
  std::string mode;
  std::vector<std::string> paths;

  CLI::App app("Interleaved writers on one file, and a checker for the result.");
  const CLI::Range number(off_t{1}, kLargestNumber);
  app.add_option("SIZE", layout.record_size, "Bytes in a record")->required()->check(number);
  app.add_option("COUNT", layout.records, "Records in the file")->required()->check(number);
  app.add_option("MODE", mode, "See below")->required();
  app.add_option("PATH", paths, "The file, once for each writer")->required();
  app.footer(kModesHelp);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kError;
  }

  if (mode == "check") return check(paths, layout);
  if (!modes.contains(mode)) errx(kError, "unknown mode %s; --help lists the modes", mode.c_str());
  return write_interleaved(paths, layout, modes.at(mode));
} catch (const std::exception& error) {
  errx(kError, "%s", error.what());
}
