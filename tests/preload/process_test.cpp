// Threads, children, signals and deaths.

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <sstream>

#include "preload_test.h"

namespace warren::testing {
namespace {

constexpr int kLines = 20'000;

std::string line(int writer, int number) { return fmt::format("{} {:06}\n", writer, number); }

void write_lines(const File& file, int writer) {
  for (int number = 0; number < kLines; ++number) file.write(line(writer, number));
}

// Every writer's lines are there, whole and in their order.
void expect_lines(const std::string& text, int writers) {
  std::vector<int> next(writers);
  std::istringstream lines(text);
  for (std::string found; std::getline(lines, found);) {
    const int writer = found.at(0) - '0';
    ASSERT_EQ(found + '\n', line(writer, next.at(writer)++));
  }
  EXPECT_EQ(next, std::vector(writers, kLines));
}

TEST_F(PreloadTest, ThreadsChildrenAndOtherProgramsShareOnePosition) {
  start({.nodes = 2});
  File file = File::create(on(0) / "f");
  std::vector<pid_t> children;
  in_parallel(2, [&](int writer) { write_lines(file, writer); });
  for (int writer = 2; writer < 4; ++writer) {
    children.push_back(checked(fork(), "fork"));
    if (children.back() != 0) continue;
    write_lines(file, writer);
    _exit(0);
  }
  write_lines(file, 4);
  for (const pid_t child : children) checked(waitpid(child, nullptr, 0), "waitpid");
  if (const pid_t child = checked(fork(), "fork"); child == 0) {
    dup2(file.fd(), STDOUT_FILENO);
    execlp("seq", "seq", "-f", "5 %06g", "0", std::to_string(kLines - 1).c_str(), nullptr);
    _exit(1);
  } else {
    checked(waitpid(child, nullptr, 0), "waitpid");
  }
  write_lines(file, 6);
  file.close();
  expect_lines(read_file(on(1) / "f"), 7);
}

// As a log is rotated.
TEST_F(PreloadTest, ADescriptorMayBeReplacedWhileAnotherThreadWrites) {
  start({.nodes = 1});
  constexpr int kFiles = 30;
  std::atomic<int> written = 0;
  std::atomic<bool> rotating = true;
  File log = File::create(on(0) / "0");
  in_parallel(2, [&](int thread) {
    while (thread == 0 && rotating) {
      log.write(line(0, written % 1'000'000));
      ++written;
    }
    for (int number = 1; thread == 1 && number < kFiles; ++number) {
      const File next = File::create(on(0) / std::to_string(number));
      for (const int goal = written + 200; written < goal;) sched_yield();
      checked(dup2(next.fd(), log.fd()), "dup2");
    }
    rotating = false;
  });
  log.close();
  std::string found;
  std::string expected;
  for (int number = 0; number < kFiles; ++number)
    found += read_file(on(0) / std::to_string(number));
  for (int number = 0; number < written; ++number) expected += line(0, number % 1'000'000);
  EXPECT_TRUE(same_bytes(found, expected));
}

TEST_F(PreloadTest, OfTwoThreadsTheLaterWriteWins) {
  start({.nodes = 2});
  File file = File::create(on(0) / "f");
  constexpr int kTurns = 4000;
  std::atomic<int> turn = 0;
  in_parallel(2, [&](int thread) {
    for (int mine = thread; mine < kTurns; mine += 2) {
      for (int now = turn; now != mine; now = turn) turn.wait(now);
      file.write_at(mine, std::string(2, static_cast<char>('a' + mine % 26)));
      ++turn;
      turn.notify_all();
    }
  });
  file.close();
  std::string expected;
  for (int i = 0; i < kTurns; ++i) expected += static_cast<char>('a' + i % 26);
  expect_on_other_node_and_global("f", expected + expected.back());
}

TEST_F(PreloadTest, ASignalHandlerMayWriteInTheMiddleOfAWrite) {
  start({.nodes = 2});
  constexpr off_t kMarks = 300;
  const std::string bytes = pattern(1, 4 * kKiB);
  Process writer([&] {
    static int fd = -1;
    static volatile sig_atomic_t marks = 0;
    const File file = File::create(on(0) / "f");
    fd = file.fd();
    signal(SIGALRM, [](int) {
      if (marks < kMarks && pwrite(fd, "!", 1, marks) == 1) marks = marks + 1;
    });
    const itimerval often{{0, 200}, {0, 200}};
    checked(setitimer(ITIMER_REAL, &often, nullptr), "setitimer");
    for (int i = 0; i < 1000 || marks < kMarks; ++i) file.write_at(kMarks, bytes);
  });
  ASSERT_TRUE(succeeded(writer.wait()));
  expect_on_other_node_and_global("f", std::string(kMarks, '!') + bytes);
}

// The source of its write ends in a page that it may not read, so it dies holding the lane.
TEST_F(PreloadTest, AProcessThatDiesInMidWriteBlocksNobodyAndCorruptsNothing) {
  start({.nodes = 2, .mount_options = {"--capacity", "4M"}});
  const std::string first = pattern(1, kWorthAsking);
  Process dying([&] {
    const File file = File::create(on(0) / "f");
    auto* source = static_cast<char*>(
        mmap(nullptr, kWorthAsking, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    checked(mprotect(source + kWorthAsking - kPage, kPage, PROT_NONE), "mprotect");
    signal(SIGSEGV, [](int) { raise(SIGKILL); });
    for (;;) {
      file.write_at(0, first);
      // Through the kernel this fails, with nothing written.
      std::ignore = pwrite(file.fd(), source + kWorthAsking - kPage, kPage, 0);
    }
  });
  ASSERT_TRUE(exited_with(dying.wait(), kSignalled + SIGKILL));

  // This goes round the whole stage several times.
  const std::string second = pattern(2, 20 * kMiB);
  File file(on(0) / "f", O_WRONLY);
  for (off_t at = 0; at < std::ssize(second); at += 10 * kPage) {
    file.write_at(kWorthAsking + at, std::string_view(second).substr(at, 10 * kPage));
  }
  file.close();
  expect_on_other_node_and_global("f", first + second);
}

}  // namespace
}  // namespace warren::testing
