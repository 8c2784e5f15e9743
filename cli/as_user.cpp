#include "as_user.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "warren/posix.h"
#include "warren/text.h"

namespace warren {
namespace {

// It must never unwind into the parent's frames.
[[noreturn]] void be_child(const Account& user, const std::function<std::string()>& work,
                           const Fd& answer) {
  int errnum = EIO;
  std::string text;
  try {
    user.become();
    text = work();
    errnum = 0;
  } catch (const Failure& failure) {
    text = failure.what();
    errnum = std::clamp(failure.errnum(), 1, 255);
  } catch (const std::exception& error) {
    text = error.what();
  }
  std::_Exit(attempt([&] { write_at(answer, {}, text, "memfd"); }) ? errnum : EIO);
}

}  // namespace

std::string as_user(const Account& user, Duration limit, const std::function<std::string()>& work) {
  const Fd answer(check(::memfd_create("answer", MFD_CLOEXEC), "memfd_create"));
  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "pipe");
  const Fd ended(ends[0]);
  Fd held_by_child(ends[1]);
  const pid_t child = check(::fork(), "fork");
  if (child == 0) be_child(user, work, answer);
  held_by_child = {};
  pollfd wanted{.fd = ended.get(), .events = POLLIN};
  const timespec timeout = to_timespec(limit.count());
  if (::ppoll(&wanted, 1, &timeout, nullptr) <= 0) {
    ::kill(child, SIGKILL);  // It is not waited for, as it may be stuck in a filesystem.
    fail(ETIMEDOUT, fmt::format("there is no answer after {} s", limit / 1s));
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  if (!WIFEXITED(status)) fail(EINTR, "a step on behalf of " + quote(user.name) + " was killed");
  std::string text = read_file(answer.path());
  if (status != 0) fail(WEXITSTATUS(status), std::move(text));
  return text;
}

}  // namespace warren
