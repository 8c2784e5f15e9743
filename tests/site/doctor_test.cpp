// `warren doctor` finds what is wrong, says how to fix it, and leaves nothing behind.

#include <sched.h>
#include <sys/mount.h>

#include <nlohmann/json.hpp>

#include "support/fixtures.h"

namespace warren::testing {
namespace {

class DoctorTest : public JobTest {
 protected:
  // Returns each check's result.
  std::map<std::string, std::string> examine(const Arguments& options, int status,
                                             std::function<void()> prepare = {}) {
    Command command = warren_command(Arguments{"doctor", "--json"} + options);
    command.prepare = std::move(prepare);
    const Outcome outcome = run(command);
    EXPECT_TRUE(exited_with(outcome, status));
    std::map<std::string, std::string> results;
    for (const auto& check : nlohmann::json::parse(outcome.out)) {
      results[check["check"]] = check["result"];
      EXPECT_EQ(check["fix"].get<std::string>().empty(), check["result"] == "ok") << check;
    }
    return results;
  }
};

TEST_F(DoctorTest, PassesAHostThatWorks) {
  const Path stage = sandbox().make_directory("stage");
  auto results = examine({"--global", global(), "--stage", stage, "--capacity", "1P"}, 0);
  EXPECT_EQ(results.size(), 5);
  EXPECT_EQ(results["fuse"], "ok");
  EXPECT_EQ(results["global"], "ok");
  EXPECT_EQ(results["stage"], "warning");
  EXPECT_EQ(list(global()), Names{});
  EXPECT_EQ(list(stage), Names{});
}

TEST_F(DoctorTest, FailsForAMissingGlobalOrStage) {
  const Path missing = sandbox().root() / "missing";
  auto results = examine({"--global", missing, "--stage", missing}, 1);
  EXPECT_EQ(results["fuse"], "ok");
  EXPECT_EQ(results["global"], "failed");
  EXPECT_EQ(results["stage"], "failed");
}

TEST_F(DoctorTest, FailsIfTheFuseDeviceDoesNotWork) {
  REQUIRE_ROOT("to hide /dev/fuse");
  auto results = examine({"--global", global()}, 1, [] {
    checked(unshare(CLONE_NEWNS), "unshare");
    checked(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make mounts private");
    checked(mount("/dev/null", "/dev/fuse", nullptr, MS_BIND, nullptr), "hide /dev/fuse");
  });
  EXPECT_EQ(results["fuse"], "failed");
  EXPECT_EQ(results["global"], "ok");
}

}  // namespace
}  // namespace warren::testing
