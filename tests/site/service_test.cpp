// What root makes of a user's request, with a /run of the test's own and a systemctl that starts
// nothing. tests/site/slurm has the real thing.

#include <fmt/format.h>
#include <sched.h>
#include <sys/mount.h>

#include "support/fixtures.h"

namespace warren::testing {
namespace {

constexpr int kRefused = 3;

class ServiceTest : public JobTest {
 protected:
  void SetUp() override {
    REQUIRE_ROOT("to act for another user");
    fs::permissions(global(), fs::perms::all);
    write_file(run_ / "systemctl", R"(#!/bin/sh
      case "$*" in
        *=ActiveState*) echo inactive ;;
        *=Result*) echo success ;;
        *=User*) echo 65534 ;;
      esac)");
    fs::permissions(run_ / "systemctl", fs::perms::owner_all);
  }

  [[nodiscard]] Outcome service(const Arguments& arguments) const {
    return run({Arguments{"env", "PATH=/run:/usr/bin:/bin"} +
                    warren_command({"service"}).arguments + arguments,
                {},
                [this] {
                  checked(unshare(CLONE_NEWNS), "unshare");
                  checked(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "mount");
                  checked(mount(run_.c_str(), "/run", nullptr, MS_BIND, nullptr), "mount");
                }});
  }

  [[nodiscard]] Outcome ask(const std::string& request) const {
    return service({"start", "j", "--user=65534", "--node=n", "--global", global(), "--stage",
                    stage_, "--allow", global(), "--request=" + request});
  }

  Path run_ = sandbox().make_directory("run");
  Path stage_ = sandbox().make_directory("stage");
};

TEST_F(ServiceTest, AJobThatDoesNotAskGetsNothing) {
  for (const char* request : {"warrens", "no-warren", "warren-fsync=stage", "--warren"})
    EXPECT_TRUE(succeeded(ask(request)));
  EXPECT_EQ(list(run_), Names{"systemctl"});
  EXPECT_TRUE(succeeded(service({"env", "j"})));
  EXPECT_TRUE(succeeded(service({"stop", "j"})));
}

TEST_F(ServiceTest, ABadRequestIsRefusedToTheJobAndEndsCleanly) {
  fs::create_directory(global() / "roots");
  for (const auto& [request, cause] : std::map<std::string, std::string>{
           {"warren=/etc", "does not offer"},
           {"warren=a/../..", "does not offer"},
           {"warren=" + global().native() + "-neighbour", "does not offer"},
           {"warren=roots", "Permission denied"},
           {"warren=\x1b[2J", R"(\x1b[2J)"},
           {"warren=\xff", "UTF-8"},
           {"warren warren", "twice"},
           {"warren warren-stage=/etc", "cannot set"},
           {"warren warren-fsync", "one value"},
           {"warren " + std::string(5000, 'x'), "longer"}}) {
    SCOPED_TRACE(cause);
    EXPECT_TRUE(exited_with(ask(request), kRefused));
    const Outcome told = service({"env", "j"});
    EXPECT_TRUE(exited_with(told, 1));
    EXPECT_TRUE(contains(told.err, cause));
    EXPECT_TRUE(succeeded(service({"stop", "j"})));
    EXPECT_EQ(list(run_ / "warren"), Names{});
  }
}

TEST_F(ServiceTest, TheUsersTextReachesNoUnitAndStaysOneValue) {
  const std::string name = R"(%n"'\$(id)#[a])";
  fs::create_directory(global() / name);
  fs::permissions(global() / name, fs::perms::all);
  ASSERT_TRUE(succeeded(ask("mine\r\nwarren=" + name + "/\twarren-fsync=stage")));
  EXPECT_TRUE(holds(run_ / "systemd/system/warren-node@j.service.d/job.conf",
                    fmt::format("[Unit]\nRequiresMountsFor=\"{}\"\nRequiresMountsFor=\"{}\"\n"
                                "[Service]\nUser=65534\nGroup=65534\n",
                                stage_.native(), global().native())));
  EXPECT_TRUE(contains(read_file(run_ / "warren/j/job.toml"),
                       "global = \"" + global().native() + R"(/%n\"'\\$(id)#[a]")" + "\n"));
  EXPECT_TRUE(contains(service({"env", "j"}).err, "is down")) << "nothing is mounted";
}

// The units claim success here, so only the stage can tell.
TEST_F(ServiceTest, AStageThatIsLeftFailsEveryStopAndTheNoteIsWrittenAsTheUser) {
  ASSERT_TRUE(succeeded(ask("warren")));
  const Path kept = stage_ / "nobody/j/n";
  fs::create_directories(kept);
  const Path note = global() / "note";
  EXPECT_TRUE(exited_with(service({"stop", "j", "--note", note}), 1));
  EXPECT_TRUE(contains(read_file(note), "warren recover --global " + global().native()));
  EXPECT_EQ(status_of(note).st_uid, kNobody);

  EXPECT_TRUE(exited_with(service({"stop", "j", "--note", stage_ / "roots"}), 1));
  EXPECT_FALSE(present(stage_ / "roots"));
  fs::remove(kept);
  EXPECT_TRUE(succeeded(service({"stop", "j"})));
}

}  // namespace
}  // namespace warren::testing
