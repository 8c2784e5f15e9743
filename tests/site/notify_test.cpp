// The daemons as the units run them, with this test in systemd's place. tests/site/systemd has the
// real one.

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <csignal>

#include "support/fixtures.h"

namespace warren::testing {
namespace {

class NotifySocket {
 public:
  explicit NotifySocket(Path path)
      : path_(std::move(path)),
        fd_(checked(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket")) {
    sockaddr_un address{.sun_family = AF_UNIX};
    path_.native().copy(address.sun_path, sizeof address.sun_path - 1);
    checked(bind(fd_, reinterpret_cast<sockaddr*>(&address), sizeof address), "bind");
  }
  NotifySocket(const NotifySocket&) = delete;
  NotifySocket& operator=(const NotifySocket&) = delete;
  ~NotifySocket() { close(fd_); }

  [[nodiscard]] Command listening_to(const Arguments& arguments) const {
    return {Arguments{"env", "NOTIFY_SOCKET=" + path_.native(), "WATCHDOG_USEC=8000000"} +
            warren_command(arguments).arguments};
  }

  // Skips the messages before it.
  std::string await_message(const std::string& start) const {
    std::string message;
    await(start, [&] {
      std::array<char, 4096> block{};
      for (ssize_t size = 0; (size = recv(fd_, block.data(), block.size(), MSG_DONTWAIT)) > 0;) {
        message.assign(block.data(), size);
        if (message.starts_with(start)) return true;
      }
      return false;
    });
    return message;
  }

 private:
  Path path_;
  int fd_;
};

class NotifyTest : public JobTest {
 protected:
  [[nodiscard]] Command coordinator_command() const {
    return coordinator_hears_.listening_to({"coordinator", "--rendezvous", "--global", global(),
                                            "--job", "j", "--state", stage_, "--listen",
                                            "tcp://127.0.0.1:*"});
  }
  [[nodiscard]] Command node_command() const {
    return node_hears_.listening_to({"mount", mount_, "--rendezvous", "--global", global(), "--job",
                                     "j", "--node", "n", "--stage", stage_, "--drain-rate", "1M",
                                     "--stop-patience", "7"});
  }

  Path stage_ = sandbox().make_directory("stage");
  Path mount_ = sandbox().make_directory("mount");
  NotifySocket coordinator_hears_{sandbox().root() / "coordinator"};
  NotifySocket node_hears_{sandbox().root() / "node"};
};

TEST_F(NotifyTest, AJobMeetsThroughGlobalResumesAndEndsWithItsLastNode) {
  Process node(node_command());
  node_hears_.await_message("WATCHDOG=1");
  std::optional<Process> coordinator(coordinator_command());
  node_hears_.await_message("READY=1");
  write_file(mount_ / "before", "data");

  coordinator_hears_.await_message("READY=1");
  coordinator->stop(SIGKILL);
  coordinator.emplace(coordinator_command());
  coordinator_hears_.await_message("READY=1");
  coordinator->signal(SIGRTMIN);
  write_file(mount_ / "after", "data");

  EXPECT_TRUE(succeeded(node.stop(SIGTERM)));
  node_hears_.await_message("STOPPING=1");
  node_hears_.await_message("EXTEND_TIMEOUT_USEC=7000000");
  EXPECT_TRUE(succeeded(coordinator->wait()));
  EXPECT_EQ(list(global()), (Names{"after", "before"}));
  EXPECT_EQ(list(stage_), Names{});
}

TEST_F(NotifyTest, TheReasonForAFailureIsTheLastStatus) {
  fs::remove(stage_);
  EXPECT_TRUE(exited_with(run(coordinator_command()), 1));
  EXPECT_TRUE(contains(coordinator_hears_.await_message("STATUS="), "is not a directory"));
}

}  // namespace
}  // namespace warren::testing
