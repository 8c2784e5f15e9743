#include "soak/applications.h"

#include <fmt/format.h>
#include <unistd.h>

#include <deque>
#include <thread>

#include "faults/checkpoint_loop.h"
#include "support/interleave.h"

namespace warren::testing {
namespace {

void insist_on(const Verdict& verdict) {
  if (!verdict) throw WrongResult(verdict.message());
}

// Each turn fills a new directory from all nodes. A few turns later it is checked and removed.
class Rounds : public Application {
 public:
  using Application::Application;

  bool take_turn() final {
    const int round = ++last_;
    const Faults::Moment start = faults().now();
    bool is_whole = faults().attempt([&] {
      std::vector<View> views;
      Arguments directories;
      for (int node = 0; node < job().nodes(); ++node)
        directories.push_back(views.emplace_back(view(node)).path() / std::to_string(round));
      fs::create_directory(directories[any_node()]);
      write(round, directories);
    });
    if (hides_errors() && faults().calls_may_have_failed_since(start)) is_whole = false;
    is_whole ? kept_.push_back(round) : remove(round);
    if (kept_.size() > kKept) {
      const int oldest = kept_.front();
      faults().insist([&] { check(oldest, view(any_node()).path() / std::to_string(oldest)); });
      remove(oldest);
      kept_.pop_front();
    }
    return is_whole;
  }

  void check_global() const final {
    const Path directory = global() / name();
    if (list(directory).size() != kept_.size()) throw WrongResult("a removed round is back");
    for (const int round : kept_) check(round, directory / std::to_string(round));
  }

 private:
  static constexpr size_t kKept = 2;

  // `directories` are the same one, on each node.
  virtual void write(int round, const Arguments& directories) const = 0;
  virtual void check(int round, const Path& directory) const = 0;
  [[nodiscard]] virtual bool hides_errors() const { return false; }

  void remove(int round) {
    faults().insist([&] { fs::remove_all(view(any_node()).path() / std::to_string(round)); });
  }

  int last_ = 0;
  std::deque<int> kept_;
};

// The scripts in tests/apps/workloads, in turn.
class Workloads final : public Rounds {
 public:
  using Rounds::Rounds;

 private:
  static Arguments script(int round) {
    const Names scripts = {"appended_logs.py", "sqlite_contention.py", "numpy_memmap.py",
                           "zarr_chunks.py", "netcdf_records.py"};
    return {"/usr/bin/python3", "-B", Path(WARREN_WORKLOADS) / scripts[round % scripts.size()]};
  }

  void write(int round, const Arguments& directories) const override {
    must_run({script(round) + Arguments{"write"} + directories}, 3 * patience());
  }
  void check(int round, const Path& directory) const override {
    must_run(
        {script(round) + Arguments{"verify", directory, "--nodes", std::to_string(job().nodes())}});
  }
  // Neither munmap nor Python's logging reports a write that has failed.
  [[nodiscard]] bool hides_errors() const override { return true; }
};

class SharedFiles final : public Rounds {
 public:
  using Rounds::Rounds;

 private:
  // The last is larger than all stages together.
  static Records records(int round) {
    const std::vector<Records> shapes = {{100, 2000}, {4097, 600}, {47'008, 200}, {kMiB + 1, 36}};
    return shapes[round % shapes.size()];
  }

  void write(int round, const Arguments& directories) const override {
    Arguments paths;
    for (const std::string& directory : directories) paths.push_back(directory + "/shared");
    records(round).write(round % 3 == 0 ? "wronly+trunc" : "rdwr", paths);
  }
  void check(int round, const Path& directory) const override {
    if (const int64_t wrong = records(round).wrong_bytes(directory / "shared"); wrong != 0)
      throw WrongResult(fmt::format("{} wrong bytes in round {}", wrong, round));
  }
};

// One node makes each file, and the next renames or removes it.
class SmallFiles final : public Rounds {
 public:
  using Rounds::Rounds;

 private:
  static constexpr int kFiles = 120;

  static std::string contents(int round, int file) {
    return pattern(round * kFiles + file, off_t{file} * 67);
  }

  void write(int round, const Arguments& directories) const override {
    for (int file = 0; file < kFiles; ++file) {
      const Path maker = directories[file % directories.size()];
      const Path next = directories[(file + 1) % directories.size()];
      const std::string name = std::to_string(file);
      write_file(maker / (name + ".new"), contents(round, file));
      if (file % 3 == 0) {
        checked(unlink((next / (name + ".new")).c_str()), "unlink");
      } else {
        fs::rename(next / (name + ".new"), next / name);
      }
    }
  }
  void check(int round, const Path& directory) const override {
    if (list(directory).size() != kFiles * 2 / 3) throw WrongResult("too many or too few files");
    for (int file = 0; file < kFiles; ++file) {
      if (file % 3 != 0)
        insist_on(same_bytes(read_file(directory / std::to_string(file)), contents(round, file)));
    }
  }
};

// One file that lasts the whole run, changed in place and read from all nodes.
class PatchedFile final : public Application {
 public:
  using Application::Application;

  bool take_turn() override {
    for (int patch = 0; patch < 20; ++patch) {
      const off_t offset = below(kSize);
      const std::string bytes = pattern(++patches_, 1 + below(3 * kPage));
      const bool syncs = below(100) == 0;
      faults().insist([&] {
        File file(view(any_node()).path() / "file", O_WRONLY | O_CREAT);
        file.write_at(offset, bytes);
        if (syncs) file.sync();
        file.close();
      });
      model_.resize(std::max(model_.size(), offset + bytes.size()));
      model_.replace(offset, bytes.size(), bytes);
    }
    faults().insist(
        [&] { insist_on(same_bytes(read_file(view(any_node()).path() / "file"), model_)); });
    return true;
  }

  void check_global() const override { insist_on(holds(global() / name() / "file", model_)); }

 private:
  static constexpr off_t kSize = 2 * kMiB;

  int patches_ = 0;
  std::string model_;
};

// All nodes append to one log, which they hold open until it is rotated.
class HeldLog final : public Application {
 public:
  HeldLog(std::string name, const Setting& setting)
      : Application(std::move(name), setting), writers_(setting.job.nodes()) {}

  bool take_turn() override {
    if (returned_.size() >= kLinesPerLog) rotate();
    bool all_returned = true;
    for (int count = 0; count < 40; ++count) all_returned = append(any_node()) && all_returned;
    return all_returned;
  }

  void close_files() override {
    for (Writer& writer : writers_) writer.file.reset();
  }
  void check_global() const override { check(global() / name() / "log"); }

 private:
  static constexpr size_t kLinesPerLog = 10'000;

  struct Writer {
    std::optional<File> file;
    Faults::Moment last_worked{};
  };

  static std::string line(size_t number) { return fmt::format("{:>79}\n", number); }

  bool append(int node) {
    Writer& writer = writers_[node];
    const Faults::Moment start = faults().now();
    const auto write = [&] {
      if (!writer.file)
        writer.file.emplace(view(node).path() / "log", O_WRONLY | O_CREAT | O_APPEND);
      writer.file->write(line(returned_.size()));
    };
    returned_.push_back(faults().attempt(write, writer.file ? writer.last_worked : start));
    writer.last_worked = start;
    if (!returned_.back()) writer.file.reset();
    return returned_.back();
  }

  // A line whose write failed may be there or not.
  void check(const Path& log) const {
    const std::string text = read_file(log);
    std::string_view rest = text;
    for (size_t number = 0; number < returned_.size(); ++number) {
      if (rest.starts_with(line(number))) {
        rest.remove_prefix(line(number).size());
      } else if (returned_[number]) {
        throw WrongResult(fmt::format("line {} is not at offset {}, which has {:?}", number,
                                      text.size() - rest.size(), rest.substr(0, 80)));
      }
    }
    insist_on(same_bytes(rest, ""));
  }

  void rotate() {
    close_files();
    faults().insist([&] { check(view(any_node()).path() / "log"); });
    faults().insist([&] { fs::remove(view(any_node()).path() / "log"); });
    returned_.clear();
  }

  std::vector<Writer> writers_;
  std::vector<bool> returned_;
};

// The loop works in the mount's root. Global must hold a whole checkpoint at every moment.
class Checkpoints final : public Application {
 public:
  using Application::Application;

  bool take_turn() override {
    clear();
    const bool is_whole = faults().attempt([this] {
      {
        const auto mounted = faults().hold_mounts();
        loop_.emplace(job(), below(8) == 0);
      }
      loop_->start();
      for (int look = 0; look < 5; ++look) {
        std::this_thread::sleep_for(std::chrono::milliseconds(40));
        check_order_on_global();
      }
      for (const auto& [node, error] : loop_->stop()) throw std::runtime_error(error);
    });
    if (!loop_) return false;
    const auto mounted = faults().hold_mounts();
    insist_on(loop_->has_all_that_returned(job().mount(any_node())));
    return is_whole;
  }

  void check_global() const override {
    if (loop_) insist_on(loop_->has_all_that_returned(global()));
  }

 private:
  void check_order_on_global() const {
    const auto marker = [&]() -> ino_t {
      struct stat status {};
      return lstat((global() / "latest").c_str(), &status) == 0 ? status.st_ino : 0;
    };
    const ino_t before = marker();
    const Verdict whole = loop_->latest_is_whole(global());
    if (before != 0 && marker() == before) insist_on(whole);
  }

  void clear() {
    loop_.reset();
    faults().insist([&] {
      const View own = view(any_node());
      const Path root = own.path() / "..";
      fs::remove(root / "latest");
      for (const std::string& entry : list(root)) {
        if (entry.find('.') != std::string::npos) fs::remove_all(root / entry);
      }
    });
  }

  std::optional<CheckpointLoop> loop_;
};

}  // namespace

Application::Application(std::string name, const Setting& setting)
    : name_(std::move(name)),
      setting_(setting),
      random_(setting.seed + std::hash<std::string>{}(name_)) {
  fs::create_directory(job().mount(0) / name_);
}

Path Application::View::path() const {
  return proc_directory(getpid()) / "fd" / std::to_string(directory_.fd());
}

Application::View Application::view(int node) const { return View(job().mount(node) / name_); }

std::vector<std::unique_ptr<Application>> make_applications(const Application::Setting& setting) {
  std::vector<std::unique_ptr<Application>> all;
  all.push_back(std::make_unique<Workloads>("workloads", setting));
  all.push_back(std::make_unique<SharedFiles>("shared-files", setting));
  all.push_back(std::make_unique<SmallFiles>("small-files", setting));
  all.push_back(std::make_unique<PatchedFile>("patched-file", setting));
  all.push_back(std::make_unique<HeldLog>("held-log", setting));
  all.push_back(std::make_unique<Checkpoints>("checkpoints", setting));
  return all;
}

}  // namespace warren::testing
