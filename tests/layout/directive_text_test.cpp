// Reading #DW directives.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "cli/dw/directives.h"

namespace warren {
namespace {

using Texts = std::vector<std::string>;

constexpr const char* kJobdw = "jobdw type=xfs capacity=1GiB name=my-fs";

Texts texts_of(const DirectiveLines& lines) {
  Texts texts;
  for (const DirectiveLine& line : lines) texts.push_back(line.text);
  return texts;
}

// Empty if it is accepted.
std::string complaint_about(const std::string& script) {
  const auto read = attempt(
      [&] { Directives::parse(directives_in_script(script, "job.sh")).locate_on({"/global/"}); });
  return read ? "" : read.error().message;
}

TEST(DirectiveTextTest, ReadsAHeaderHoweverItWasSaved) {
  for (const std::string script :
       {"#!/bin/sh\n#SBATCH -N2\n\n# a note\n#DW jobdw type=xfs capacity=1GiB name=my-fs\nrun\n",
        "\xEF\xBB\xBF#DW jobdw type=xfs capacity=1GiB name=my-fs\r\nrun\r\n",
        "#!/bin/sh\r#DW jobdw type=xfs capacity=1GiB name=my-fs\rrun\r",
        "  #DW\tjobdw  type=xfs capacity=1GiB name=my-fs  ",
        "#DW jobdw type=xfs \\\r\n#DW   capacity=1GiB\\\n#  name=my-fs\n",
        "#DW jobdw type=xfs capacity=1GiB name=my-fs\n##DW off\n# DW jobdw off\n#DWARF\n",
        "#DW jobdw type=xfs capacity=1GiB name=my-fs\ncat >next.sh <<EOF\n#DW other\nEOF\n"}) {
    EXPECT_EQ(texts_of(directives_in_script(script, "job.sh")), Texts{kJobdw}) << script;
  }
}

// To pass over a copy_out would cost the job's results.
TEST(DirectiveTextTest, ALateDirectiveIsRefusedAfterAHereDocumentToo) {
  for (const std::string command : {"cat >a <<EOF\nn=3\nEOF", "cat <<- 'E' >a\n#DW other\n\tE",
                                    "read a <<<b", "cat <<'END OF JOB'\n#DW other\nEND OF JOB",
                                    "cat <<A; cat <<B\nA\n#DW other\nB", "echo $((1 << 20))"}) {
    const std::string complaint =
        complaint_about(command + "\n#DW copy_out source=a destination=b\n");
    const std::string line = fmt::format("line {}:", std::ranges::count(command, '\n') + 2);
    EXPECT_TRUE(complaint.find(line) != std::string::npos && complaint.ends_with("move it up"))
        << complaint;
  }
}

TEST(DirectiveTextTest, SplitsAnOptionAsFluxDoes) {
  for (const char* text : {"#DW a b #DW c", "a b\n\nc\n", "#DW a \\\n b\r\n#DW c"})
    EXPECT_EQ(texts_of(directives_in_option(text)), (Texts{"a b", "c"})) << text;
}

TEST(DirectiveTextTest, UnderstandsWhatItReads) {
  const Directives read = Directives::parse(directives_in_option(
      "copy_out destination=/g/a=b/ source=$DW_JOB_my_fs/d/\n"
      "jobdw name=my-fs type=gfs2 capacity=2KB\njobdw name=b2 type=lustre capacity=2KiB"));
  EXPECT_EQ(read.scratches.at(0).capacity, Size{2000});
  EXPECT_EQ(read.scratches.at(1).capacity, Size{2048});
  EXPECT_FALSE(read.scratches[0].is_shared());
  EXPECT_TRUE(read.scratches[1].is_shared());
  const Transfer& copy = read.transfers.at(0);
  EXPECT_EQ((Texts{copy.scratch, copy.inside, copy.outside}), (Texts{"my-fs", "/d/", "/g/a=b/"}));
}

TEST(DirectiveTextTest, RefusesByNameWithTheLine) {
  const std::string out = "#DW copy_out source=$DW_JOB_my_fs destination=";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"#DW create_persistent type=xfs name=ab", "\"create_persistent\" is not supported"},
      {"#DW persistentdw name=ab", "\"persistentdw\" is not supported"},
      {"#DW destroy_persistent name=ab", "\"destroy_persistent\" is not supported"},
      {"#DW JOBDW", "\"JOBDW\" is not a directive"},
      {"#DW", "is not a directive"},
      {"#dw jobdw type=xfs", "starts with #DW"},
      {"#DW jobdw type=raw capacity=1GB name=ab", "\"raw\" is not supported"},
      {"#DW jobdw type=xfs capacity=1GB name=ab profile=p", "profile= is not supported"},
      {"#DW jobdw type=xfs capacity=1GB name=ab requires=copy-offload", "requires= is not"},
      {"#DW jobdw type=xfs capacity=1GB name=ab pool=p", "does not take \"pool\""},
      {"#DW jobdw type=xfs capacity=1GB", "needs name="},
      {"#DW jobdw type=xfs capacity=1GB name", "name has no value"},
      {"#DW jobdw type=xfs type=xfs capacity=1GB name=ab", "type= is given twice"},
      {"#DW jobdw type=xfs capacity=1.5TB name=ab", "not a capacity"},
      {"#DW jobdw type=xfs capacity=10G name=ab", "not a capacity"},
      {"#DW jobdw type=xfs capacity=100 name=ab", "not a capacity"},
      {"#DW jobdw type=xfs capacity=0GB name=ab", "not a capacity"},
      {"#DW jobdw type=xfs capacity=99999999999TB name=ab", "not a capacity"},
      {"#DW jobdw type=xfs capacity=1GB name=a", "cannot be a name"},
      {"#DW jobdw type=xfs capacity=1GB name=a_b", "cannot be a name"},
      {"#DW jobdw type=xfs capacity=1GB name=../ab", "cannot be a name"},
      {"#DW jobdw type=xfs capacity=1GB name=my-fs", "already"},
      {"#DW copy_out source=$DW_JOB_other destination=/global/a", "no jobdw is named \"other\""},
      {"#DW copy_out source=$DW_PERSISTENT_ab destination=/global/a", "is not supported"},
      {"#DW copy_out source=/f destination=/global/a", "single quotes"},
      {"#DW copy_out source=$DW_JOB_my_fs/../a destination=/global/a", "\"..\""},
      {"#DW copy_out source=$DW_JOB_my_fs/*.out destination=/global/a", "wildcard"},
      {"#DW copy_in source=/global/ destination=$DW_JOB_my_fs", "not among the files"},
      {out + "results", "absolute path"},
      {out + "/global/$USER", "variable"},
      {out + "/global/../etc", "\"..\""},
      {out + "/globally", "not among the files"},
      {out + "/global//./.warren/x", "not among the files"},
      {out + "/global/\033[2J", R"(\x1b[2J" has a control character)"},
      {out + "/global/" + std::string(9000, 'a'), "at most 8192 bytes"}};
  for (const auto& [line, cause] : cases) {
    const std::string complaint = complaint_about(fmt::format("#DW {}\n{}\n", kJobdw, line));
    EXPECT_TRUE(complaint.starts_with("job.sh, line 2: ")) << line << "\n" << complaint;
    EXPECT_NE(complaint.find(cause), std::string::npos) << complaint;
  }
  EXPECT_EQ(complaint_about(fmt::format("#DW {}\n{}/global\n", kJobdw, out)), "");
}

// Passing over a copy_out would cost the job's results.
TEST(DirectiveTextTest, RefusesADirectiveAfterTheFirstCommand) {
  EXPECT_TRUE(
      complaint_about("set -e\n#DW copy_out\n").starts_with("job.sh, line 2: #DW must come"));
}

TEST(DirectiveTextTest, RefusesTooMuch) {
  std::string many;
  for (int i = 0; i < 257; ++i) many += "#DW x\n";
  EXPECT_TRUE(complaint_about(many).starts_with("job.sh, line 257: "));
  EXPECT_NE(complaint_about(std::string(kLongestHeader.bytes + 1, '\n')), "");
}

}  // namespace
}  // namespace warren
