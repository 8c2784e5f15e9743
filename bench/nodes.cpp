// Drives a real coordinator as many nodes, each over a connection of its own. Their processes do
// what a checkpoint does: look a new name up, create it, write, close, and stat it.

#include <err.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <CLI/CLI.hpp>
#include <list>

#include "fs/link.h"
#include "warren/descriptors.h"
#include "warren/event_loop.h"
#include "warren/job_key.h"
#include "warren/protocol.h"

namespace warren {
namespace {

constexpr Size kFileSize = 4_KiB;

struct Plan {
  std::string job;
  std::string coordinator;
  size_t nodes = 1;
  size_t processes = 1;
  size_t files = 1;
  pid_t coordinator_pid = 0;
};

const pb::Reply& expect_success(const Result<pb::Reply>& reply) {
  if (!reply)
    errx(1, "a request failed with %d: %s", reply.error().errnum, reply.error().message.c_str());
  return *reply;
}

class FakeNode final : private Link::Observer {
 public:
  FakeNode(EventLoop& loop, Network& network, const Plan& plan, size_t number, Task on_ready)
      : loop_(loop),
        name_(fmt::format("node{}", number)),
        on_ready_(std::move(on_ready)),
        link_(loop, network, clock_, options_for(plan, number), *this) {}

  uint64_t requests() const { return raw(link_.next_request()) - 1; }

  // One process, which makes so many files one after the other.
  void write_files(size_t count, const Task& done) {
    if (count == 0) return done();
    const uint64_t handle = ++last_handle_;
    pb::Request lookup;
    *lookup.mutable_lookup() = name_in(dir_, std::to_string(handle));
    link_.call(lookup, [=, this, name = lookup.lookup()](const Result<pb::Reply>& found) {
      if (found || found.error().errnum != ENOENT) errx(1, "a new name was not missing");
      create(name, handle, [=, this] { write_files(count - 1, done); });
    });
  }

 private:
  Link::Options options_for(const Plan& plan, size_t number) const {
    Link::Options options{plan.coordinator, {}, random_number() | 1U, clock_domain()};
    options.hello.set_job(plan.job);
    pb::Profile& profile = *options.hello.mutable_profile();
    profile.set_name(name_);
    profile.set_stage(number + 1);
    profile.set_incarnation(1);
    return options;
  }

  void on_welcome(const pb::Welcome& welcome) override {
    self_ = NodeId{welcome.node()};
    pb::Request request;
    request.mutable_recovered();
    link_.tell(request);
    // It has no data to drain.
    request.set_pause(true);
    link_.tell(request);
    *request.mutable_make()->mutable_name() = name_in(FileId::root, name_);
    request.mutable_make()->set_mode(S_IFDIR | S_IRWXU);
    link_.call(request, [this](const Result<pb::Reply>& reply) {
      dir_ = FileId{expect_success(reply).file()};
      on_ready_();
    });
  }
  void on_orders(const pb::Orders& /*orders*/) override {}
  void on_refused(const Error& error) override { errx(1, "%s", error.message.c_str()); }
  void on_lease(Instant /*until*/) override {}
  void complete(pb::Request& request) override { request.set_watermark(raw(link_.heard())); }

  void create(const pb::Name& name, uint64_t handle, const Task& done) {
    pb::Request request;
    pb::Make& make = *request.mutable_make();
    *make.mutable_name() = name;
    make.set_mode(S_IFREG | S_IRUSR | S_IWUSR);
    make.mutable_open()->set_handle(handle);
    make.mutable_open()->set_write(true);
    link_.call(std::move(request), [=, this](const Result<pb::Reply>& reply) {
      write_and_close(expect_success(reply).file(), handle, done);
    });
  }

  void write_and_close(uint64_t file, uint64_t handle, const Task& done) {
    pb::Request request;
    pb::Written& written = *request.mutable_report()->add_written();
    written.set_file(file);
    const Extent extent{{{}, Offset{} + kFileSize},
                        self_,
                        address_in(SegmentId{1}, kFileSize * (handle % 4096)),
                        clock_.next_stamp(loop_.now())};
    encode({&extent, 1}, *written.mutable_extents());
    request.mutable_close()->set_handle(handle);
    request.mutable_close()->set_dirty(true);
    link_.call(std::move(request), [=, this](const Result<pb::Reply>& reply) {
      expect_success(reply);
      pb::Request next;
      next.mutable_close()->set_handle(handle);
      next.mutable_close()->set_last(true);
      link_.tell(next);
      next.set_get_attr(file);
      link_.call(std::move(next), [done](const Result<pb::Reply>& status) {
        if (Size{expect_success(status).attr().size()} != kFileSize) errx(1, "a size is wrong");
        done();
      });
    });
  }

  EventLoop& loop_;
  std::string name_;
  Task on_ready_;
  JobClock clock_;
  Link link_;
  NodeId self_{};
  FileId dir_{};
  uint64_t last_handle_ = 0;
};

double cpu_seconds(pid_t process) {
  clockid_t clock{};
  timespec time{};
  if (::clock_getcpuclockid(process, &clock) != 0 || ::clock_gettime(clock, &time) != 0)
    errx(2, "cannot read the coordinator's processor time");
  return static_cast<double>(to_nanoseconds(time)) / 1e9;
}

void drive(const Plan& plan, const JobKey& key) {
  EventLoop loop;
  const auto network = make_curve_network(loop, key);
  std::list<FakeNode> nodes;
  size_t busy = 0;
  const Task done = [&] { --busy; };
  const Instant started = loop.now();
  for (; busy < plan.nodes; ++busy) nodes.emplace_back(loop, *network, plan, busy, done);
  loop.run_until([&] { return busy == 0; });

  const Instant joined = loop.now();
  const double cpu_before = cpu_seconds(plan.coordinator_pid);
  uint64_t requests = 0;
  for (FakeNode& node : nodes) {
    requests -= node.requests();
    for (size_t i = 0; i < plan.processes; ++i, ++busy) node.write_files(plan.files, done);
  }
  loop.run_until([&] { return busy == 0; });
  for (const FakeNode& node : nodes) requests += node.requests();
  using Seconds = std::chrono::duration<double>;
  fmt::print("{} {} {} {}\n", requests, Seconds(loop.now() - joined).count(),
             cpu_seconds(plan.coordinator_pid) - cpu_before, Seconds(joined - started).count());
}

}  // namespace
}  // namespace warren

int main(int argc, char** argv) try {
  warren::Plan plan;
  std::string key;
  CLI::App app("Prints the requests, their seconds, the coordinator's, and the seconds to join.");
  app.add_option("--job", plan.job)->required();
  app.add_option("--coordinator", plan.coordinator)->required();
  app.add_option("--pid", plan.coordinator_pid, "The coordinator's")->required();
  app.add_option("--key", key)->required();
  app.add_option("--nodes", plan.nodes)->check(CLI::PositiveNumber);
  app.add_option("--processes", plan.processes, "On each node")->check(CLI::PositiveNumber);
  app.add_option("--files", plan.files, "For each process")->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);
  warren::raise_descriptor_limit();
  warren::drive(plan, warren::JobKey::load(key));
  return 0;
} catch (const std::exception& error) {
  errx(2, "%s", error.what());
}
