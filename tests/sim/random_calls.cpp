#include "apps.h"

namespace warren::sim {
namespace {

constexpr std::array kDirectories{"dir-a", "dir-b"};

class RandomApp {
 public:
  explicit RandomApp(Job& job) : job_(job), random_(job.world.random), client_(job.client) {}

  Co<> run() {
    for (size_t left = job_.world.plan.operations; left > 0; --left) {
      co_await job_.think();
      NodeHost* node = co_await job_.any_node();
      std::erase_if(streams_, [](const Stream& stream) { return !stream.descriptor; });
      uint64_t choice = random_.below(100);
      if (random_.percent(job_.world.plan.naming_percent)) choice = 86;
      if (choice < 62 && !streams_.empty()) {
        co_await use_stream();
      } else if (choice < 86) {
        co_await use_file(*node);
      } else if (choice < 97) {
        co_await change_names(*node);
      } else {
        co_await command(*node);
      }
    }
    // The last drain must also take what is still open.
    for (Stream& stream : streams_) {
      if (job_.world.plan.loses_node || random_.percent(80)) co_await client_.close(stream);
    }
  }

 private:
  Range any_range(const File& file) {
    const Plan& plan = job_.world.plan;
    const Size length{random_.percent(50) ? random_.spread(1, plan.largest_write.bytes)
                                          : random_.between(1, plan.largest_write.bytes)};
    Offset begin = file.window + Size{random_.between(0, (plan.window - length).bytes)};
    if (random_.percent(30)) begin = std::max(file.window, begin.floor(4_KiB));
    if (random_.percent(30) && last_end_ >= file.window &&
        last_end_ + length <= file.window + plan.window) {
      begin = last_end_;
    }
    return {begin, last_end_ = begin + length};
  }

  Offset any_size(const File& file) { return random_.percent(30) ? Offset{} : any_range(file).end; }

  Name& any_name() {
    File* dir = &job_.model.root();
    const Name& other = dir->name(random_.pick(kDirectories));
    if (other.file() != nullptr && !other.file()->may_be_gone && other.file()->id != FileId{} &&
        random_.percent(50)) {
      dir = other.file();
    }
    return dir->name(std::to_string(random_.below(job_.world.plan.leaf_names)));
  }

  Co<> use_stream() {
    const auto picked = std::next(streams_.begin(), random_.below(streams_.size()));
    Stream& stream = *picked;
    File& file = *stream.file;
    const uint64_t choice = random_.below(100);
    if (choice < 14 || streams_.size() > 4) {
      co_await client_.close(stream);
      streams_.erase(picked);
    } else if (choice < 19) {
      co_await client_.sync(*stream.descriptor.node, file);
    } else if (choice < 23) {
      co_await client_.flush(stream);
    } else if (stream.mode.read && (choice < 48 || !stream.mode.write)) {
      Range range = any_range(file);
      if (random_.percent(60)) range = {file.window, file.window + job_.world.plan.window};
      co_await client_.read(stream, range);
    } else if (choice < 88) {
      co_await client_.write(stream, any_range(file));
    } else if (choice < 94) {
      co_await client_.truncate(stream, any_size(file));
    } else {
      co_await client_.allocate(stream, any_range(file), choice < 98);
    }
  }

  Co<> create(NodeHost& node, Name& name) {
    std::vector<NodeHost*> nodes(1, &node);
    if (random_.percent(20)) nodes = job_.nodes;
    const OpenMode mode{
        .read = random_.percent(70), .write = true, .exclusive = random_.percent(30)};
    const std::vector<Stream> streams = co_await client_.create(nodes, name, mode);
    streams_.insert(streams_.end(), streams.begin(), streams.end());
  }

  Co<> use_file(NodeHost& node) {
    Name& name = any_name();
    if (name.file() == nullptr && !name.busy) {
      co_await create(node, name);
      co_return;
    }
    File* file = co_await client_.look_up(node, name);
    if (file == nullptr) co_return;
    const uint64_t choice = random_.below(100);
    if (choice < 15) {
      co_await client_.stat(node, *file);
    } else if (choice < 20) {
      co_await client_.truncate(node, *file, any_size(*file));
    } else if (choice < 24) {
      co_await client_.chmod(node, *file);
    } else {
      const bool write = random_.percent(75);
      const OpenMode mode{.read = !write || random_.percent(70),
                          .write = write,
                          .truncate = write && random_.percent(25)};
      Stream stream = co_await client_.open(node, *file, mode);
      if (stream.descriptor) streams_.push_back(std::move(stream));
    }
  }

  Co<> change_names(NodeHost& node) {
    const uint64_t choice = random_.below(100);
    if (choice < 35) return change_directories(node);
    Name& from = any_name();
    Name& to = any_name();
    File* file = from.file();
    if (from.busy || to.busy || file == nullptr || file->id == FileId{})
      return client_.list(node, *from.dir);
    if (choice < 55 || to.file() == file) return client_.remove(node, from);
    if (choice < 70 && to.file() == nullptr) return client_.link(node, *file, to);
    return client_.rename(node, from, to);
  }

  Co<> change_directories(NodeHost& node) {
    Name& name = job_.model.root().name(random_.pick(kDirectories));
    Name& other = job_.model.root().name(random_.pick(kDirectories));
    File* dir = name.file();
    if (name.busy || random_.percent(15)) {
      co_await client_.look_up(node, name);
    } else if (dir == nullptr) {
      co_await client_.make_directory(node, name);
    } else if (other.file() == nullptr && !other.busy) {
      co_await client_.rename(node, name, other);
    } else if (std::none_of(dir->names.begin(), dir->names.end(), [](const auto& entry) {
                 return entry.second.busy || entry.second.file() != nullptr;
               })) {
      co_await client_.remove(node, name);
    } else {
      co_await client_.sync(node, *dir);
    }
  }

  Co<> command(NodeHost& node) {
    if (random_.percent(40)) {
      const Result<pb::Reply> drained = co_await client_.drain(node);
      succeeded(job_.world, "drain", drained);
      co_return;
    }
    pb::Request request;
    request.set_pause(random_.percent(60));
    const Result<pb::Reply> reply = co_await calls::ask(node, request);
    succeeded(job_.world, "pause", reply);
  }

  Job& job_;
  Random& random_;
  Client& client_;
  std::list<Stream> streams_;
  Offset last_end_;
};

}  // namespace

Co<> random_calls(Job& job) {
  RandomApp app(job);
  co_await app.run();
}

}  // namespace warren::sim
