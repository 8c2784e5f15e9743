// The man page and the completion that `warren generate` makes.

#include "support/fixtures.h"

namespace warren::testing {
namespace {

// What bash offers for the last of the words.
std::string complete(const Arguments& words, const Path& directory = {}) {
  return must_run({Arguments{"bash", "-c", R"(source <("$0" generate completion)
                               COMP_WORDS=(warren "$@") COMP_CWORD=$#
                               _warren; printf %s "${COMPREPLY[*]}")"} +
                       warren_command({}).arguments + words,
                   directory});
}

TEST(ManualTest, CompletesCommandsOptionsAndValues) {
  const Sandbox sandbox;
  fs::create_directory(sandbox.global() / "a directory");
  write_file(sandbox.global() / "a file", "");
  EXPECT_EQ(complete({"doc"}), "doctor");
  EXPECT_EQ(complete({"service", "st"}), "start stop");
  EXPECT_EQ(complete({"service", "stop", "--n"}), "--note");
  EXPECT_EQ(complete({"run", "--fsync", ""}), "global stage");
  EXPECT_EQ(complete({"run", "--global", "a"}, sandbox.global()), "a directory");
  EXPECT_EQ(complete({"run", "--", "cat", "a f"}, sandbox.global()), "a file");
  EXPECT_EQ(complete({"mount", "--sup"}), "") << "a hidden option";
}

TEST(ManualTest, TheManPageHasCommandsWithTheirOptions) {
  const std::string page = must_run(warren_command({"generate", "man"}));
  EXPECT_TRUE(contains(page, "\n.SS \\&warren drain MOUNTPOINT\n"));
  EXPECT_TRUE(contains(page, R"(warren service start NAME \-\-user NAME|UID \-\-global DIR)"));
  EXPECT_TRUE(contains(page, R"(\-\-fsync\fR \fI\&global|stage\fR)"));
  EXPECT_FALSE(contains(page, "supervisor"));
}

}  // namespace
}  // namespace warren::testing
