// Only the job gets in.

#include <fmt/core.h>

#include <set>
#include <sstream>

#include "support/fixtures.h"

namespace warren::testing {
namespace {

// The IPv4 ports on which one of the test's own processes listens.
std::vector<uint16_t> listening_ports(pid_t pid) {
  constexpr std::string_view kListening = "0A";
  std::set<Path> open_files;
  for (const auto& fd : fs::directory_iterator(proc_directory(pid) / "fd")) {
    std::error_code closed_meanwhile;
    open_files.insert(fs::read_symlink(fd, closed_meanwhile));
  }
  std::vector<uint16_t> ports;
  std::istringstream table(read_file(proc_directory(pid) / "net/tcp"));
  for (std::string line; std::getline(table, line);) {
    std::istringstream words(line);
    const Names row(std::istream_iterator<std::string>(words), {});
    const std::string& address = row.at(1);
    if (row.at(3) == kListening && open_files.contains(fmt::format("socket:[{}]", row.at(9)))) {
      ports.push_back(std::stoi(address.substr(address.find(':') + 1), nullptr, 16));
    }
  }
  return ports;
}

// The security mechanism that a ZeroMQ server announces in its ZMTP 3 greeting.
std::string mechanism_of(uint16_t port) {
  constexpr size_t kMechanismOffset = 12;
  constexpr size_t kMechanismSize = 20;
  const LoopbackSocket socket;
  if (!socket.connect(port)) return "no connection";
  socket.send("\xff" + zeros(8) + "\x7f\x03");
  const std::string field =
      socket.receive(kMechanismOffset + kMechanismSize).substr(kMechanismOffset);
  return field.substr(0, field.find('\0'));
}

class PrivacyTest : public JobTest {
 protected:
  static int open_error_for_nobody(const Path& path) {
    return Process([&] {
             become_nobody();
             _exit(open_error(path, O_RDONLY));
           })
        .wait()
        .status;
  }
};

TEST_F(PrivacyTest, ANodeWithAnotherKeyIsTurnedAway) {
  prepare({.nodes = 2, .mount_options = {"--connect-timeout", "3"}});
  job().start_coordinator();
  job().start_node(0);
  job().await_mount(0);
  fs::remove(job().key());
  must_run(warren_command({"keygen", job().key()}));

  const Outcome outcome = run(job().mount_command(1));
  EXPECT_NE(outcome.status, 0);
  EXPECT_TRUE(contains(outcome.err, "key"));
  EXPECT_EQ(mounts_under(on(1)), std::vector<Path>{});
  EXPECT_EQ(job().status().nodes.size(), 1);
}

TEST_F(PrivacyTest, EveryPortOfTheJobDemandsEncryption) {
  start({.nodes = 2});
  ASSERT_EQ(listening_ports(job().coordinator().pid()), std::vector{job().port()});
  for (const pid_t pid : descendants()) {
    for (const uint16_t port : listening_ports(pid)) EXPECT_EQ(mechanism_of(port), "CURVE");
  }
}

TEST_F(PrivacyTest, StrayBytesOnThePortDoNotDisturbTheJob) {
  start({.nodes = 2});
  for (const std::string& bytes : {std::string("GET / HTTP/1.0\r\n\r\n"), pattern(1, kPage)}) {
    const LoopbackSocket stranger;
    ASSERT_TRUE(stranger.connect(job().port()));
    stranger.send(bytes);
  }
  write_file(on(0) / "f", "still here");
  EXPECT_TRUE(holds(on(1) / "f", "still here"));
}

TEST_F(PrivacyTest, StageStateAndJobDirectoryArePrivateWhateverTheUmask) {
  start({.nodes = 1, .paused = true, .prepare_host = [](int /*host*/) { umask(0); }});
  write_file(on(0) / "f", "secret");
  int guarded = 0;
  for (const Path& root : {job().stage(0), job().state(), global() / kJobDirectory}) {
    for (fs::recursive_directory_iterator entry(root); entry != end(entry); ++entry) {
      if ((permissions_of(*entry) & (S_IRWXG | S_IRWXO)) == 0) {
        entry.disable_recursion_pending();
        ++guarded;
      } else {
        EXPECT_TRUE(entry->is_directory()) << entry->path() << " is open to other users";
      }
    }
  }
  EXPECT_GT(guarded, 0);
}

TEST_F(PrivacyTest, AnotherUserCannotEnterTheMount) {
  REQUIRE_ROOT("to act as another user");
  write_file(global() / "f", "readable by all");
  start({.nodes = 1});
  ASSERT_EQ(open_error_for_nobody(global() / "f"), 0);
  EXPECT_EQ(open_error_for_nobody(on(0) / "f"), EACCES);
}

TEST_F(PrivacyTest, AllowOtherAdmitsUsersByFileModeButNotToTheControls) {
  REQUIRE_ROOT("to act as another user");
  start({.nodes = 1, .mount_options = {"--allow-other"}, .paused = true});
  File(on(0) / "public", O_WRONLY | O_CREAT, 0644).close();
  File(on(0) / "private", O_WRONLY | O_CREAT, 0600).close();
  EXPECT_EQ(open_error_for_nobody(on(0) / "public"), 0);
  EXPECT_EQ(open_error_for_nobody(on(0) / "private"), EACCES);

  // The build directory may be closed to that user.
  const Path program = sandbox().root() / "warren";
  fs::copy_file(warren_command({}).arguments[0], program);
  must_run({.arguments = {program, "--help"}, .prepare = become_nobody});
  EXPECT_NE(run({.arguments = {program, "resume", on(0)}, .prepare = become_nobody}).status, 0);
  EXPECT_TRUE(job().status().paused);
}

}  // namespace
}  // namespace warren::testing
