#include "daemon.h"

#include <fcntl.h>
#include <malloc.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "warren/descriptors.h"

namespace warren {

Daemon::Daemon(int supervisor) : supervisor_(supervisor), parent_(::getppid()) {
  // Modes come from applications, whose umask has been applied already.
  ::umask(0);
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  raise_descriptor_limit();
  // Buffers of a chunk's size come and go all the time, and fresh pages are slow.
  ::mallopt(M_MMAP_THRESHOLD, static_cast<int>((4_MiB).bytes));   // NOLINT(concurrency-mt-unsafe)
  ::mallopt(M_TRIM_THRESHOLD, static_cast<int>((16_MiB).bytes));  // NOLINT(concurrency-mt-unsafe)
  loop_.on_signals({SIGTERM, SIGINT, SIGHUP, SIGRTMIN}, [this](int signal) {
    if (signal == SIGRTMIN) {
      if (end_job_) std::exchange(end_job_, nullptr)();
      return;
    }
    signalled_ = true;
    if (manager_) manager_->stopping();
    if (stop_) supervisor_ ? hurry_() : stop_();
  });
  if (supervisor_) ::fcntl(supervisor_.get(), F_SETFD, FD_CLOEXEC);
  if (!supervisor_ && ServiceManager::is_present()) manager_.emplace(loop_);
}

void Daemon::give_up_if_signalled() {
  bool turned = false;
  loop_.after(1ms, [&] { turned = true; });
  loop_.run_until([&] { return turned; });
  if (signalled_) fail(EINTR, "stopped before it had joined the job");
}

void Daemon::on_stop(Task hurry, Task stop) {
  hurry_ = std::move(hurry);
  stop_ = std::move(stop);
  if (signalled_) loop_.soon(supervisor_ ? hurry_ : stop_);
  if (!supervisor_) return;
  loop_.watch(supervisor_.get(), [this] {
    loop_.unwatch(supervisor_.get());
    stop_();
  });
}

void Daemon::tell_supervisor(const std::string& line) const {
  if (::send(supervisor_.get(), line.data(), line.size(), MSG_NOSIGNAL) < 0 &&
      line.starts_with("failed ")) {
    spdlog::error("{}", line.substr(line.find(' ') + 1));
  }
}

void Daemon::announce_ready(const std::string& detail) const { tell_supervisor("ready " + detail); }

void Daemon::announce_ready(ServiceManager::AskStatus ask, Duration stop_patience) {
  if (manager_) manager_->ready(std::move(ask), stop_patience);
}

void Daemon::exit(const Result<void>& result) const {
  if (!result && manager_) ServiceManager::failed(result.error());
  if (!result) tell_supervisor("failed " + result.error().message);
  if (supervisor_ && clean_up_ && ::getppid() != parent_) clean_up_();
  std::_Exit(result ? EXIT_SUCCESS : EXIT_FAILURE);
}

}  // namespace warren
