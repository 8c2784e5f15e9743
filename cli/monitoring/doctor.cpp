// `warren doctor`: tries what a job will need of this host, as the user who runs it.
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/statfs.h>
#include <sys/timex.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "cli/control/node_client.h"
#include "cli/process/apart.h"
#include "cli/process/child.h"
#include "commands.h"
#include "warren/global_dir.h"
#include "warren/io_engine.h"
#include "warren/mounts.h"
#include "warren/node_service.h"
#include "warren/private_directory.h"
#include "warren/text.h"

namespace warren {
namespace {

using Json = nlohmann::ordered_json;

constexpr Duration kCheckPatience = 30s;
constexpr Duration kMostSkew = 2s;

// A check returns one of these, or throws what makes warren unusable.
Json fine(const std::string& detail) { return {{"result", "ok"}, {"detail", detail}, {"fix", ""}}; }
Json warning(const std::string& detail, const std::string& fix) {
  return {{"result", "warning"}, {"detail", detail}, {"fix", fix}};
}

std::string dump(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

// A directory to try things in, which goes away again.
class Trial {
 public:
  explicit Trial(const Path& parent)
      : path_(parent / fmt::format(".warren-doctor-{:x}", random_number())) {
    check(::mkdir(path_.c_str(), S_IRWXU), "cannot write in " + quote(parent.native()));
  }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const Path& path() const { return path_; }
  Fd create(const char* name) const { return open_file(path_ / name, O_RDWR | O_CREAT); }

 private:
  Path path_;
};

Json check_fuse() {
  open_file("/dev/fuse", O_RDWR);
  if (::geteuid() != 0 && ::prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
    fail(EPERM, "no_new_privs is set, which disarms the set-uid fusermount3");
  const Trial trial(host_base().parent_path());
  const ProgramOutcome mounted =
      run_program({std::filesystem::read_symlink("/proc/self/exe"), "run", "--config", "/dev/null",
                   "--global", trial.path(), "--", "sh", "-c", R"(echo trial >"$WARREN_MOUNT/f")"});
  if (!mounted.succeeded) fail(EIO, "a trial job has failed: " + quote(mounted.output));
  if (read_file(trial.path() / "f") != "trial\n") fail(EIO, "a trial job has drained wrong data");
  return fine("a trial job has mounted, written and drained");
}

Json check_io_uring() {
  EventLoop loop;
  if (IoEngine::create(loop)->name() == "io_uring") return fine("available");
  return warning("not available, so the drain uses threads",
                 "use Linux 5.6 or later with `sysctl kernel.io_uring_disabled=0`, and let the "
                 "container's seccomp profile allow io_uring_setup");
}

Json check_stage(const Path& stage, std::optional<Size> capacity) {
  const Trial trial(stage == default_stage() ? stage.parent_path() : stage);
  const Fd file = trial.create("segment");
  const std::string name = quote(stage.native());
  errno = ::posix_fallocate(file.get(), 0, kMinCapacity.bytes);
  if (errno != 0) check(-1, fmt::format("{} has no room for {}", name, format_size(kMinCapacity)));
  if (::mmap(nullptr, kMinCapacity.bytes, PROT_WRITE, MAP_SHARED, file.get(), 0) == MAP_FAILED)
    check(-1, "cannot map a file in " + name);
  struct statfs usage {};
  check(::fstatfs(file.get(), &usage), "statfs");
  const Size free = Size{usage.f_bavail * usage.f_bsize} + kMinCapacity;
  const std::string detail = fmt::format("{} has {} free", name, format_size(free));
  if (capacity && *capacity > free)
    return warning(detail + ", which is less than the capacity", "lower --capacity, or make room");
  if (usage.f_type == TMPFS_MAGIC) {
    return warning(detail + ", in memory: it counts against the job, and a reboot loses it",
                   "if that is not meant, give --stage a local disk; in /dev/shm, also set "
                   "RemoveIPC=no in logind.conf");
  }
  if (is_remote(trial.path()))
    return warning(detail + ", but is remote, so writes wait for it", "give --stage a local disk");
  return fine(detail);
}

Json check_global(const Path& global) {
  const GlobalDir directory(uncovered(global));
  const Trial trial(uncovered(global));
  const Fd file = trial.create("file");
  const std::string name = quote(global.native());
  write_at(file, {}, std::string_view("trial"), "cannot write in " + name);
  check(::fsync(file.get()), "cannot sync in " + name);
  const Path path = trial.path() / "file";
  if (!Fd(::open(path.c_str(), O_WRONLY | O_DIRECT | O_CLOEXEC)) && directory.is_nfs())
    check(-1, "cannot use O_DIRECT, which NFS needs, in " + name);
  if (::link(path.c_str(), (trial.path() / "link").c_str()) != 0 &&
      ::renameat2(AT_FDCWD, path.c_str(), AT_FDCWD, (trial.path() / "moved").c_str(),
                  RENAME_NOREPLACE) != 0) {
    return warning(name +
                       " has neither hard links nor RENAME_NOREPLACE, so a file that someone "
                       "else makes at the moment of publishing could be replaced",
                   "give each job a directory of its own");
  }
  if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    return warning(name + " has no locks, so a job's second coordinator would go unnoticed",
                   "mount Lustre with `flock`, and NFS without `nolock`");
  }
  const Size free{std::filesystem::space(trial.path()).available};
  return fine(
      fmt::format("{} takes writes, links and locks, and has {} free", name, format_size(free)));
}

// The job has a clock of its own. The hosts' clocks still decide file times and deadlines.
Json check_clocks(const Path& global) {
  constexpr const char* kFix =
      "run chrony or systemd-timesyncd on all hosts and on global's servers";
  // The global check reports a directory that cannot be written.
  const auto skew = attempt([&] {
    if (global.empty()) fail(ENOENT);
    const Trial trial(uncovered(global));
    const Stamp before = std::chrono::system_clock::now();
    const Stamp stamped = stamp_from(status_of(trial.create("file")).attr.mtime());
    return stamped - std::clamp<Stamp>(stamped, before, std::chrono::system_clock::now());
  });
  if (skew && std::chrono::abs(*skew) > kMostSkew) {
    return warning(fmt::format("global's clock is {} s {} this host's, so file times will disagree",
                               std::chrono::abs(*skew) / 1s, *skew > 0s ? "ahead of" : "behind"),
                   kFix);
  }
  if (timex state{}; ::adjtimex(&state) == TIME_ERROR)
    return warning("this host's clock is not synchronised, so file times may disagree", kFix);
  return fine(skew ? "synchronised, and within 2 s of global's" : "synchronised");
}

}  // namespace

int doctor_command(const DoctorArguments& arguments) {
  Json checks = Json::array();
  const Account self{user_name(), ::geteuid(), ::getegid()};
  // Each in a process of its own, because a broken filesystem hangs whoever touches it.
  const auto run = [&](const char* name, const std::function<Json()>& check, const char* fix) {
    const auto found =
        attempt([&] { return as_user(self, kCheckPatience, [&] { return dump(check()); }); });
    Json& entry = checks.emplace_back(Json{{"check", name}});
    entry.update(found
                     ? Json::parse(*found)
                     : Json{{"result", "failed"}, {"detail", found.error().message}, {"fix", fix}});
  };
  run("fuse", check_fuse,
      "install fuse3, run `modprobe fuse`, and give /dev/fuse mode 666; a container needs that "
      "device and CAP_SYS_ADMIN, and a service NoNewPrivileges=no");
  run("io_uring", check_io_uring, "see `dmesg`");
  run(
      "stage", [&] { return check_stage(arguments.stage, arguments.capacity); },
      "give --stage an existing directory on a local disk that you may write");
  run(
      "global",
      [&] {
        return arguments.global.empty() ? warning("not checked", "give --global DIR")
                                        : check_global(arguments.global);
      },
      "check that global is mounted and answers, and that you may write there within your quota");
  run(
      "clocks", [&] { return check_clocks(arguments.global); }, "check that global answers");

  if (arguments.json) fmt::print("{}\n", dump(checks));
  bool failed = false;
  for (const Json& entry : checks) {
    const auto text = [&](const char* key) { return entry[key].get<std::string>(); };
    failed = failed || text("result") == "failed";
    if (arguments.json) continue;
    fmt::print("{:<9}{:<10}{}\n", text("result"), text("check"), text("detail"));
    if (!text("fix").empty()) fmt::print("{:<19}fix: {}\n", "", text("fix"));
  }
  return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace warren
