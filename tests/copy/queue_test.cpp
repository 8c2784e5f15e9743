// The queue of a copy, with imagined workers, files and time.

#include <gtest/gtest.h>

#include <random>

#include "mover/copy/dispatcher.h"
#include "mover/copy/line.h"
#include "mover/copy/names.h"
#include "warren/event_loop.h"

namespace warren::copying {
namespace {

using Seconds = std::chrono::duration<double>;
constexpr Size kPage = 64_KiB;

// Each worker does one task at a time, at its own rate. The source is one directory.
class Model {
 public:
  Model(size_t small_files, const std::vector<Size>& large_files, const std::vector<Size>& rates) {
    for (size_t i = 0; i < small_files; ++i) sizes_["small" + std::to_string(i)] = 4_KiB;
    for (const Size size : large_files) sizes_["vast" + std::to_string(sizes_.size())] = size;
    for (const Size rate : rates) {
      msg::Join join;
      join.set_rank(workers_.size());
      join.mutable_capacity()->set_tasks(8);
      join.mutable_capacity()->set_chunks(12);
      join.mutable_capacity()->set_files_per_task(64);
      dispatcher_.join(join);
      workers_.push_back({rate});
    }
  }

  // `between` is called after each task, and may lose workers.
  void run(const std::function<void()>& between = [] {}) {
    for (hand_out(); !dispatcher_.finished(); hand_out()) {
      ASSERT_FALSE(running_.empty()) << "work is left, and nobody has any";
      auto entry = running_.extract(running_.begin());
      now_ = entry.key();
      complete(entry.mapped());
      between();
    }
    for (const auto& [name, size] : sizes_) EXPECT_EQ(published_[name], 1) << name;
    EXPECT_EQ(finishes_, 1);
  }

  void lose(unsigned rank) {
    std::erase_if(running_, [&](const auto& entry) {
      if (raw(entry.second.worker) != rank) return false;
      for_each_page(*entry.second.task, [](Page& page) { page = Page::blank; });
      late_.push_back(entry.second);
      return true;
    });
    dispatcher_.on_lost(WorkerId{rank}, now_);
  }

  double seconds() const { return Seconds(now_ - Instant{}).count(); }
  double ideal_seconds() const {
    Size rate;
    for (const Worker& worker : workers_) rate += worker.rate;
    Size cost;
    for (const auto& [name, size] : sizes_) cost += size + kCostOfAFile;
    return static_cast<double>(cost.bytes) / static_cast<double>(rate.bytes);
  }
  const CopySummary& summary() const { return dispatcher_.summary(); }
  size_t sweeps() const { return sweeps_; }

 private:
  static constexpr Size kCostOfAFile = 20_KiB;  // Not what the queue assumes.
  enum class Page { blank, being_written, written };
  struct Worker {
    Size rate;
    Instant free_at;
  };

  void for_each_page(const msg::Task& task, const std::function<void(Page&)>& visit) {
    if (task.kind() != msg::Task::CHUNK) return;
    for (uint64_t page = task.span().begin() / kPage.bytes; page * kPage.bytes < task.span().end();
         ++page) {
      visit(pages_.at(task.draft().name()).at(page));
    }
  }

  void hand_out() {
    for (const auto& assignment : dispatcher_.assign(now_)) {
      const msg::Task& task = *assignment.task;
      for_each_page(task, [](Page& page) {
        EXPECT_EQ(std::exchange(page, Page::being_written), Page::blank)
            << "a page has two writers";
      });
      Size cost{task.span().end() - task.span().begin()};
      if (task.kind() == msg::Task::COPY) cost = (4_KiB + kCostOfAFile) * task.entries_size();
      Worker& worker = workers_.at(raw(assignment.worker));
      worker.free_at =
          std::max(worker.free_at, now_) + Duration(cost.bytes * 1'000'000'000 / worker.rate.bytes);
      running_.emplace(cost == Size{} ? now_ + 100us : worker.free_at, assignment);
    }
    // What a lost worker says afterwards must count for nothing.
    for (const auto& assignment : std::exchange(late_, {})) {
      msg::Outcome outcome;
      outcome.set_task(assignment.task->id());
      outcome.add_errors();
      dispatcher_.on_done(assignment.worker, outcome, now_);
    }
  }

  void complete(const Dispatcher::Assignment& assignment) {
    const msg::Task& task = *assignment.task;
    msg::Outcome outcome;
    outcome.set_task(task.id());
    outcome.set_bytes(task.span().end() - task.span().begin());
    for_each_page(task, [](Page& page) { page = Page::written; });
    if (task.kind() == msg::Task::LIST) {
      outcome.set_stage(msg::Outcome::MADE);
      for (const auto& [name, size] : sizes_) add_name(*outcome.mutable_fresh(), name);
    }
    for_each_name(task.names(), [&](std::string_view name) {
      msg::Entry& entry = *outcome.add_entries();
      entry.set_name(std::string(name));
      entry.set_type(S_IFREG);
      entry.set_need(msg::Entry::COPYING);
      entry.set_size(sizes_.at(entry.name()).bytes);
    });
    if (task.kind() == msg::Task::CREATE) {
      outcome.mutable_draft()->set_name(std::to_string(task.id()));
      outcome.add_data()->set_end(task.entries(0).size());
      pages_[outcome.draft().name()].resize((task.entries(0).size() - 1) / kPage.bytes + 1);
    }
    if (task.kind() == msg::Task::PUBLISH) {
      const auto& pages = pages_.at(task.draft().name());
      EXPECT_EQ(std::ranges::count(pages, Page::written), std::ssize(pages)) << "published in part";
    }
    if (task.kind() == msg::Task::PUBLISH || task.kind() == msg::Task::COPY) {
      EXPECT_EQ(finishes_ + sweeps_, 0) << "the directory was tidied too soon";
      for (const msg::Entry& entry : task.entries()) ++published_[entry.name()];
    }
    sweeps_ += task.kind() == msg::Task::SWEEP ? 1 : 0;
    finishes_ += task.kind() == msg::Task::FINISH ? 1 : 0;
    dispatcher_.on_done(assignment.worker, outcome, now_);
  }

  Plan plan_{.roots = {{"from", "to"}}};
  Dispatcher dispatcher_{plan_, {}};
  std::map<std::string, Size> sizes_;
  std::vector<Worker> workers_;
  Instant now_;
  std::multimap<Instant, Dispatcher::Assignment> running_;
  std::vector<Dispatcher::Assignment> late_;
  std::map<std::string, std::vector<Page>> pages_;
  std::map<std::string, int> published_;
  size_t sweeps_ = 0;
  size_t finishes_ = 0;
};

// Dealt out in advance by count, the last of four workers would get all of the large file.
TEST(CopyQueueTest, EqualWorkersAreBusyToTheEnd) {
  Model model(3000, {4000_MiB}, std::vector(4, 100_MiB));
  model.run();
  EXPECT_LT(model.seconds(), 1.02 * model.ideal_seconds());
  for (const auto& worker : model.summary().workers)
    EXPECT_GT(Seconds(worker.busy).count(), 0.95 * model.seconds());
}

TEST(CopyQueueTest, ASlowWorkerGetsLessAndIsNotTheTail) {
  Model model(5000, {1_GiB, 1_GiB}, {200_MiB, 200_MiB, 200_MiB, 10_MiB});
  model.run();
  EXPECT_LT(model.seconds(), 1.05 * model.ideal_seconds());
  const auto& workers = model.summary().workers;
  EXPECT_GT(workers[3].bytes, Size{});
  EXPECT_LT(workers[3].bytes * 10, workers[0].bytes);
}

TEST(CopyQueueTest, SmallFilesAloneAreSharedOutToo) {
  Model model(20'000, {}, {50_MiB, 50_MiB, 50_MiB, 5_MiB});
  model.run();
  EXPECT_LT(model.seconds(), 1.1 * model.ideal_seconds());
}

TEST(CopyQueueTest, LostWorkIsRedoneAndNoPageHasTwoWriters) {
  size_t sweeps = 0;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const auto odd_size = [&] { return 4_MiB + Size{1 + random() % (60_MiB).bytes}; };
    Model model(random() % 300, {odd_size(), odd_size(), odd_size()},
                {100_MiB, 30_MiB, 300_MiB, 3_MiB, 70_MiB});
    model.run([&] {
      if (random() % 20 == 0) model.lose(1 + random() % 4);
    });
    EXPECT_EQ(model.summary().errors, 0);
    sweeps += model.sweeps();
  }
  EXPECT_GT(sweeps, 20) << "lost workers' drafts are left behind";
}

// A directory of a million names is one message.
TEST(CopyLineTest, CarriesAMessageLargerThanAnyPacket) {
  EventLoop loop;
  std::vector<std::string> packets;
  Line sender(loop, 1, [&](std::string packet) { packets.push_back(std::move(packet)); });
  Line receiver(loop, 0, [](const std::string&) {});
  msg::Message message;
  message.mutable_outcome()->set_fresh(std::string((kMaxRequestSize + 1_MiB).bytes, 'n'));
  sender.send(message);
  std::vector<msg::Message> received;
  for (const std::string& packet : packets) {
    EXPECT_LT(size_of(packet), kMaxRequestSize);
    for (int repeat = 0; repeat < 2; ++repeat) {
      for (const auto& whole : receiver.receive(parse_packet(packet))) received.push_back(whole);
    }
  }
  ASSERT_EQ(received.size(), 1);
  EXPECT_TRUE(received[0].outcome().fresh() == message.outcome().fresh());
}

}  // namespace
}  // namespace warren::copying
