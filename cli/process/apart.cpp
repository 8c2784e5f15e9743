#include "apart.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "warren/text.h"

namespace warren {
namespace {

// It must never unwind into the parent's frames.
[[noreturn]] void be_child(const std::function<std::string()>& work, const Fd& answer) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  int errnum = EIO;
  std::string text;
  try {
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

Apart::Apart(const std::function<std::string()>& work)
    : answer_(check(::memfd_create("answer", MFD_CLOEXEC), "memfd_create")) {
  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "pipe");
  ended_ = Fd(ends[0]);
  const Fd held_by_child(ends[1]);
  child_ = check(::fork(), "fork");
  if (child_ == 0) be_child(work, answer_);
}

bool Apart::wait_for(Duration timeout) const {
  pollfd wanted{.fd = ended_.get(), .events = POLLIN};
  const timespec limit = to_timespec(timeout.count());
  return ::ppoll(&wanted, 1, &limit, nullptr) > 0;
}

void Apart::kill() const { ::kill(child_, SIGKILL); }

std::string Apart::result(const std::string& what) const {
  int status = 0;
  check(::waitpid(child_, &status, 0), "waitpid");
  if (!WIFEXITED(status)) fail(EINTR, what + " was killed");
  std::string text = read_file(answer_.path());
  if (status != 0) fail(WEXITSTATUS(status), std::move(text));
  return text;
}

std::string as_user(const Account& user, Duration limit, const std::function<std::string()>& work) {
  const Apart step([&] {
    user.become();
    return work();
  });
  if (step.wait_for(limit)) return step.result("a step on behalf of " + quote(user.name));
  step.kill();  // It is not waited for, as it may be stuck in a filesystem.
  fail(ETIMEDOUT, fmt::format("there is no answer after {} s", limit / 1s));
}

}  // namespace warren
