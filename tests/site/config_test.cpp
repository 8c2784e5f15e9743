// The configuration file: what it supplies, what overrules it, and how it is refused.

#include <fmt/format.h>

#include "support/fixtures.h"

namespace warren::testing {
namespace {

class ConfigTest : public JobTest {
 protected:
  [[nodiscard]] Path file() const { return sandbox().root() / "warren.toml"; }

  [[nodiscard]] Outcome run_with(const std::string& config, const Arguments& options = {}) const {
    write_file(file(), config);
    return run(warren_command(Arguments{"run", "--config", file(), "--global", global()} + options +
                              Arguments{"--", "sh", "-c", R"("$0" status --json "$WARREN_MOUNT")"} +
                              warren_command({}).arguments));
  }

  [[nodiscard]] int64_t capacity_with(const std::string& config,
                                      const Arguments& options = {}) const {
    const Outcome outcome = run_with(config, options);
    EXPECT_TRUE(succeeded(outcome));
    return parse_status(outcome.out).stage.capacity_bytes;
  }
};

TEST_F(ConfigTest, TheCommandLineBeatsTheCommandsTableWhichBeatsTheDefaults) {
  const std::string defaults = "[defaults]\ncapacity = \"8M\"\n";
  EXPECT_EQ(capacity_with(defaults), 8 * kMiB);
  EXPECT_EQ(capacity_with(defaults + "[run]\ncapacity = 16_777_216\n"), 16 * kMiB);
  EXPECT_EQ(capacity_with(defaults + "[mount]\ncapacity = \"16M\"\n"), 8 * kMiB);
  EXPECT_EQ(capacity_with(defaults, {"--capacity", "32M"}), 32 * kMiB);
}

TEST_F(ConfigTest, ReadsAFileFromWindows) {
  EXPECT_EQ(capacity_with("\xEF\xBB\xBF\r\n[defaults]\r\n\r\n  capacity=' 8 mib'\r\nfsync='Stage'"),
            8 * kMiB);
}

// `partner` on a shared stage is refused, so a node that read the file for itself would not start.
TEST_F(ConfigTest, ComesFromTheEnvironmentAndDoesNotOverruleRunInItsNodes) {
  write_file(file(), fmt::format("[defaults]\nglobal = '{}'\nredundancy = 'partner'\n"
                                 "stage-scope = 'shared'\n",
                                 global().native()));
  const auto run_script = [&](const Arguments& options) {
    return run({Arguments{"env", "WARREN_CONFIG=" + file().native()} +
                warren_command({"run"}).arguments + options +
                Arguments{"--", "sh", "-c", R"(echo data >"$WARREN_MOUNT/f")"}});
  };
  EXPECT_TRUE(contains(run_script({}).err, "shared storage"));
  EXPECT_TRUE(succeeded(run_script({"--redundancy", "single"})));
  EXPECT_TRUE(holds(global() / "f", "data\n"));
}

TEST_F(ConfigTest, AMistakeNamesTheFileAndLine) {
  struct Case {
    std::string text;
    int line;
    std::string cause;
  };
  for (const auto& [text, line, cause] : std::vector<Case>{
           {"[defaults]\n\ncapcity = '1G'", 3, R"(unknown key "capcity")"},
           {"[defaults]\nDrain_Rate = '1G'", 2, "write drain-rate"},
           {"[defaults]\ncapacity = 'lots'", 2, "is not a size"},
           {"[defaults]\ncapacity = 1G", 2, ""},
           {"[defaults]\nfsync = 'never'", 2, "never"},
           {"[defaults]\nfsync = 'stage'\nfsync = 'global'", 3, "redefine"},
           {"[defaults]\nstage = 'scratch'", 2, "absolute"},
           {"[defaults]\nstage = ['/a', '/b']", 2, "one string"},
           {"[defaults]\nallow-other = 'no'", 2, "true or false"},
           {"[defaults]\nskip-lost = true", 2, "unknown key"},
           {"[defaults]\nsupervisor = 1", 2, "unknown key"},
           {"[defaults]\n\"\\u001b[2J\" = 1", 2, R"("\x1b[2J")"},
           {"# For another command.\n[mount]\nconnect-timeout = -1", 3, "connect-timeout"},
           {"stage = '/tmp'", 1, "[defaults]"},
           {"\n[default]", 2, "[defaults]"}}) {
    SCOPED_TRACE(text);
    const Outcome outcome = run_with(text, {"--capacity", "8M"});
    EXPECT_TRUE(exited_with(outcome, 1));
    EXPECT_TRUE(contains(outcome.err, fmt::format("\"{}\", line {}: ", file().native(), line)));
    EXPECT_TRUE(contains(outcome.err, cause));
  }
}

TEST_F(ConfigTest, AFileThatIsNamedMustExistAndBeAFile) {
  for (const Path& path : {file(), sandbox().root(), Path("/dev/zero")}) {
    const Outcome outcome = run(warren_command({"jobs", "--global", global(), "--config", path}));
    EXPECT_TRUE(exited_with(outcome, 1));
    EXPECT_TRUE(contains(outcome.err, path.native()));
  }
}

}  // namespace
}  // namespace warren::testing
