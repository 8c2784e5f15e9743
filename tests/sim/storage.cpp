#include "storage.h"

#include <fcntl.h>
#include <unistd.h>

#include "mover/backing.h"

namespace warren::sim {
namespace {

constexpr Size kPage = 4_KiB;

off_t to_off(Offset offset) { return static_cast<off_t>(offset.bytes); }

Path make_global(const Path& path) {
  std::filesystem::create_directories(path / JobPaths("job").files());
  return path;
}

class OpenBacking final : public BackingFile, public std::enable_shared_from_this<OpenBacking> {
 public:
  OpenBacking(Process& process, Fd file, bool goes_stale)
      : process_(process), file_(std::move(file)), goes_stale_(goes_stale) {}

  void read(Offset offset, MutableBytes buffer, Callback<Size> done) override {
    const auto work = [=, this, self = shared_from_this()] {
      require(!goes_stale_ || status_of(file_).attr.nlink() > 0, ESTALE);
      const ssize_t count = ::pread(file_.get(), buffer.data(), buffer.size(), to_off(offset));
      return Size{static_cast<uint64_t>(check(count, "read"))};
    };
    process_.in_background(work, std::move(done));
  }

  void seek(Offset /*offset*/, int /*whence*/, Callback<std::optional<Offset>> /*done*/) override {
    throw Violation("no application seeks, but a node did");
  }

  int descriptor() const override { return -1; }

 private:
  Process& process_;
  Fd file_;
  bool goes_stale_;
};

}  // namespace

// A write lands piece by piece in any order, and takes its bytes from the stage at the last moment.
// So a crash or a power cut leaves any subset of it.
class Storage::Client final : public GlobalFiles {
 public:
  Client(Storage& storage, Process& process)
      : storage_(storage), world_(storage.world_), process_(process) {}

  void open(const pb::Backing& backing, Callback<std::shared_ptr<BackingFile>> done) override {
    const auto work = [this, backing]() -> std::shared_ptr<BackingFile> {
      return std::make_shared<OpenBacking>(process_, open_backing(storage_.dir, backing, O_RDONLY),
                                           world_.plan.loses_replaced_files);
    };
    process_.in_background(work, std::move(done));
  }

  void write(Write write, Task released, Callback<pb::Identity> done) override {
    const auto job =
        std::make_shared<Job>(Job{std::move(write), std::move(released), std::move(done)});
    later(job, &Client::begin);
  }

  Description describe() const override { return {"simulated"}; }

 private:
  struct Piece {
    Range range;
    Bytes data;  // Empty for a hole.
  };
  struct Job {
    Write write;
    Task released;
    Callback<pb::Identity> done;
    Fd file;
    pb::Identity identity;
    std::vector<Piece> pieces;
    std::vector<ClaimPtr> claims;
  };
  using JobPtr = std::shared_ptr<Job>;

  void later(const JobPtr& job, void (Client::*step)(const JobPtr&)) {
    process_.after(world_.disk_delay(), [=, this] {
      const Result<void> result = attempt([&] {
        if (storage_.refuses()) throw Failure(refusal());
        (this->*step)(job);
      });
      if (!result) finish(job, result.error());
    });
  }

  void begin(const JobPtr& job) {
    const Write& write = job->write;
    job->file = open_backing(storage_.dir, write.backing, O_WRONLY);
    job->identity = status_of(job->file).identity;
    require(process_.now() <= write.not_after, EAGAIN);
    const auto claim = [&](Range range) {
      job->claims.push_back(storage_.claim(process_, job->identity.inode(), range));
    };
    storage_.note_pages(write);
    if (write.truncate) claim({*write.truncate, kMaxOffset - kPage});
    for (size_t i = 0; i < write.extents.size(); ++i) {
      const Range range = write.extents[i].range;
      const Bytes data = write.data.parts[i];
      claim(range);
      const Offset middle = (range.begin + range.length() / 2).floor(kPage);
      const size_t head = middle > range.begin && !data.empty() ? (middle - range.begin).bytes : 0;
      if (head > 0) job->pieces.push_back({{range.begin, middle}, data.first(head)});
      job->pieces.push_back({{range.begin + Size{head}, range.end}, data.subspan(head)});
    }
    world_.random.shuffle(job->pieces);
    later(job, &Client::shape);
  }

  void shape(const JobPtr& job) {
    const Write& write = job->write;
    const Offset data_end{write.backing.data_end()};
    if (write.truncate) {
      world_.trace("{} truncates {} to {}", process_.host().name, write.backing.path(),
                   write.truncate->bytes);
      check(::ftruncate(job->file.get(), to_off(*write.truncate)), "truncate");
    } else if (!job->pieces.empty() && data_end > Offset{} && world_.random.percent(30)) {
      check(::fallocate(job->file.get(), 0, to_off(data_end) - 1, 1), "extend");
    }
    land(job);
  }

  void land(const JobPtr& job) {
    auto& pieces = job->pieces;
    for (size_t count = pieces.empty() ? 0 : world_.random.between(1, pieces.size()); count > 0;
         --count, pieces.pop_back()) {
      const auto& [range, data] = pieces.back();
      world_.trace("{} lands {}-{} in {}", process_.host().name, range.begin.bytes, range.end.bytes,
                   job->write.backing.path());
      write_at(job->file, range.begin, data, "write");
      if (!data.empty()) continue;
      check(::fallocate(job->file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                        to_off(range.begin), static_cast<off_t>(range.length().bytes)),
            "punch");
    }
    storage_.on_data_change(job->identity.inode());
    pieces.empty() ? finish(job, job->identity) : later(job, &Client::land);
  }

  void finish(const JobPtr& job, const Result<pb::Identity>& result) {
    job->write = {};
    job->released();
    process_.after(world_.disk_delay(), [job, result] {
      job->claims.clear();
      job->done(result);
    });
  }

  Storage& storage_;
  World& world_;
  Process& process_;
};

Storage::Storage(World& world, const Path& path) : dir(make_global(path)), world_(world) {}

std::unique_ptr<GlobalFiles> Storage::attach(Process& process) {
  return std::make_unique<Client>(*this, process);
}

// An NFS client may still have pages that were written before, and would write them back.
void Storage::note_pages(const GlobalFiles::Write& write) {
  std::set<Offset> pages;
  for (const Extent& extent : write.extents) {
    for (Offset at = extent.range.begin.floor(kPage); !extent.is_hole() && at < extent.range.end;
         at = at + kPage) {
      pages.insert(at);
    }
  }
  for (const Offset page : pages) {
    const bool is_new = written_pages_.emplace(write.backing.body(), page).second;
    expect(is_new || !write.uncached, "page {} of {} passes for uncached, but was written before",
           page.bytes, write.backing.path());
  }
}

// An NFS client writes whole pages back, so two hosts in one page would undo each other's bytes.
Storage::ClaimPtr Storage::claim(const Process& process, uint64_t inode, Range range) {
  const Range pages{range.begin.floor(kPage), range.end.ceil(kPage)};
  std::erase_if(claims_, [](const auto& held) { return held.expired(); });
  for (const auto& weak : claims_) {
    const Claim& held = *weak.lock();
    expect(held.process == &process || !held.process->is_alive() || held.inode != inode ||
               held.pages.clip(pages).empty(),
           "{} and {} both write the page at {}", process.host().name, held.process->host().name,
           held.pages.clip(pages).begin.bytes);
  }
  auto claimed = std::make_shared<const Claim>(Claim{&process, inode, pages});
  claims_.push_back(claimed);
  return claimed;
}

}  // namespace warren::sim
