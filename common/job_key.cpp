#include "warren/job_key.h"

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <zmq.h>

#include <array>
#include <vector>

#include "warren/text.h"

namespace warren {
namespace {

constexpr const char* kKeyFormat = "warren-key-1";
constexpr size_t kKeyLength = 40;
constexpr off_t kMaxKeyFile = 4096;
using KeyText = std::array<char, kKeyLength + 1>;

}  // namespace

JobKey JobKey::generate() {
  KeyText public_key{};
  KeyText secret_key{};
  check(zmq_curve_keypair(public_key.data(), secret_key.data()), "cannot make a key");
  return {public_key.data(), secret_key.data()};
}

JobKey JobKey::load(const Path& path) {
  const std::string name = quote(path.native());
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) {
    const Error error = system_error(errno, "cannot read the key " + name);
    fail(error.errnum, error.message + "; make one with `warren keygen FILE`");
  }
  const std::string text = status.st_size <= kMaxKeyFile ? read_file(path) : "";
  const std::vector<std::string> words = absl::StrSplit(
      absl::StripPrefix(text, "\xEF\xBB\xBF"), absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
  KeyText public_key{};
  if (words.size() != 2 || words[0] != kKeyFormat || words[1].size() != kKeyLength ||
      zmq_curve_public(public_key.data(), words[1].c_str()) != 0) {
    fail(EINVAL, name + " is not a warren key; make one with `warren keygen FILE`");
  }
  if ((status.st_mode & 077) != 0) {
    fail(EACCES, fmt::format("other users can read the key {}; run chmod 600 on it", name));
  }
  return {public_key.data(), words[1]};
}

void JobKey::save(const Path& path) const {
  const Fd file = open_file(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
  const std::string context = "cannot write " + quote(path.native());
  write_at(file, {}, fmt::format("{} {}\n", kKeyFormat, secret_key), context);
  check(::fsync(file.get()), context);
}

}  // namespace warren
