#include "service_manager.h"

#include <fmt/format.h>
#include <systemd/sd-daemon.h>

#include "cli/monitoring/status_figures.h"
#include "warren/protocol.h"

namespace warren {
namespace {

constexpr Duration kTick = 500ms;
// Every node asks for a status that lists every node, so in a large job each asks less often.
constexpr Duration kIntervalPerNode = 20ms;
constexpr Duration kIntervalAtRest = 5s;

void show(std::string text) {
  constexpr size_t kLongest = 2048;  // systemd drops a message of over 4,096 bytes.
  // A line break would start another assignment. A cut must not split a character.
  std::replace(text.begin(), text.end(), '\n', ' ');
  if (text.size() > kLongest) text = text.substr(0, text.rfind(' ', kLongest)) + " ...";
  sd_notify(0, ("STATUS=" + text).c_str());
}

}  // namespace

bool ServiceManager::is_present() {
  return std::getenv("NOTIFY_SOCKET") != nullptr;  // NOLINT(concurrency-mt-unsafe)
}

ServiceManager::ServiceManager(EventLoop& loop) : loop_(loop) {
  if (uint64_t microseconds = 0; sd_watchdog_enabled(0, &microseconds) > 0)
    feed_watchdog(std::chrono::microseconds(microseconds / 4));
}

void ServiceManager::feed_watchdog(Duration interval) {
  sd_notify(0, "WATCHDOG=1");
  loop_.after(interval, [this, interval] { feed_watchdog(interval); });
}

void ServiceManager::ready(AskStatus ask, Duration patience) {
  ask_ = std::move(ask);
  patience_ = patience;
  sd_notify(0, "READY=1");
  loop_.soon([this] { tick(); });
}

void ServiceManager::stopping() {
  stopping_ = true;
  sd_notify(0, "STOPPING=1");
  put_off_timeout();
}

void ServiceManager::put_off_timeout() const {
  sd_notify(0, fmt::format("EXTEND_TIMEOUT_USEC={}", patience_ / 1us).c_str());
}

void ServiceManager::failed(const Error& error) { show(error.message); }

void ServiceManager::tick() {
  loop_.after(kTick, [this] { tick(); });
  const Duration interval = stopping_ ? std::min(kIntervalPerNode * nodes_, patience_ / 4)
                                      : kIntervalAtRest + kIntervalPerNode * nodes_;
  if (asked_at_) {
    if (loop_.now() - *asked_at_ > kSilenceBeforeDeath) show("the coordinator does not answer");
  } else if (loop_.now() >= answered_at_ + interval) {
    asked_at_ = loop_.now();
    ask_([this](const pb::JobStatus& job) { on_status(job); });
  }
}

void ServiceManager::on_status(const pb::JobStatus& job) {
  asked_at_.reset();
  answered_at_ = loop_.now();
  nodes_ = job.nodes_size();
  const bool advanced =
      job.drained_bytes() > drained_bytes_ || job.pending_steps() < pending_steps_;
  drained_bytes_ = job.drained_bytes();
  pending_steps_ = job.pending_steps();
  show(summarise(job));
  if (stopping_ && advanced) put_off_timeout();
}

}  // namespace warren
