#include "service_record.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <sys/mount.h>
#include <unistd.h>

#include <fstream>

#include "cli/config_file.h"
#include "warren/global_dir.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr const char* kRecords = "/run/warren";

void make_directory(const Path& path, gid_t group, mode_t mode) {
  const std::string context = "cannot create " + quote(path.native());
  check(::mkdir(path.c_str(), S_IRWXU), context);
  check(::chown(path.c_str(), 0, group), context);
  check(::chmod(path.c_str(), mode), context);
}

}  // namespace

ServiceRecord::ServiceRecord(const std::string& name)
    : coordinator("coordinator", name),
      node("node", name),
      scratch("scratch", name),
      directory_(Path(kRecords) / name) {
  check_label("service's name", name);
}

size_t ServiceRecord::count_failed() {
  size_t count = 0;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(kRecords, none)) {
    const auto file = attempt([&] { return ServiceRecord(entry.path().filename()).failure(); });
    if (file && std::filesystem::exists(*file, none)) ++count;
  }
  return count;
}

std::optional<ServiceRecord::Facts> ServiceRecord::facts() const {
  if (!std::filesystem::exists(config())) return std::nullopt;
  const ConfigFile file(config());
  const auto text = [&](const char* table, const char* key) {
    return file.root()[table][key].value_or(std::string());
  };
  Account user = Account::find(text("service", "user"));
  user.gid = file.root()["service"]["group"].value_or(user.gid);
  return Facts{user, text("mount", "global"), text("mount", "job"), text("mount", "stage"),
               text("mount", "node")};
}

void ServiceRecord::create(const Account& user) const {
  if (::mkdir(kRecords, S_IRWXU) == 0) check(::chmod(kRecords, 0755), kRecords);
  make_directory(directory_, user.gid, S_ISGID | 0711);
  make_directory(mount(), user.gid, S_IRWXU);
  // The user must be able to write here to mount. But while a node restarts, a file that was made
  // here would never reach global, so there is no inode to make one of.
  const std::string options = fmt::format("nr_inodes=1,mode=700,uid={},gid={}", user.uid, user.gid);
  check(::mount("warren-is-down", mount().c_str(), "tmpfs", MS_NOSUID | MS_NODEV, options.c_str()),
        "cannot prepare " + quote(mount().native()));
}

void ServiceRecord::write(const Path& file, std::string_view text) const {
  replace_file(directory_ / file.filename(), text, 0640);
}

std::string ServiceRecord::scratch_words(const Error& otherwise) const {
  // The user's processes write it, and may make it as long as they like.
  constexpr size_t kLongest = 4096;
  std::ifstream log(scratch_log());
  std::string words(kLongest, '\0');
  words.resize(log.read(words.data(), kLongest).gcount());
  std::filesystem::resize_file(scratch_log(), 0);
  words = absl::StrReplaceAll(absl::StripAsciiWhitespace(words), {{"warren: ", ""}, {"\n", "; "}});
  return words.empty() ? otherwise.message : printable(words);
}

// Root never descends into the mount point, which is the user's.
void ServiceRecord::remove() const {
  while (::umount2(mount().c_str(), UMOUNT_NOFOLLOW | MNT_DETACH) == 0) continue;
  if (::rmdir(mount().c_str()) != 0 && errno != ENOENT)
    check(-1, "cannot remove " + quote(mount().native()));
  for (const SystemdUnit* unit : {&scratch, &node, &coordinator}) unit->undefine();
  std::filesystem::remove_all(directory_);
}

}  // namespace warren
