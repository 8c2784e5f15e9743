// The applications that share one file, "log": those that append to it, and those that lock it.
#include "apps.h"
#include "warren/protocol.h"

namespace warren::sim {
namespace {

Co<Descriptor> open_log(Job& job, OpenMode mode) {
  NodeHost* node = co_await job.any_node();
  pb::Request request;
  *request.mutable_make()->mutable_name() = name_in(FileId::root, "log");
  request.mutable_make()->set_mode(S_IFREG | S_IRWXU);
  const Result<Descriptor> opened = co_await calls::open(*node, request, mode);
  co_return succeeded(job.world, "opening the log", opened) ? *opened : Descriptor{};
}

Co<> close_log(Job& job, Descriptor& log) {
  const Result<void> flushed = co_await calls::flush(log);
  const Result<void> released = co_await calls::release(log);
  succeeded(job.world, "closing the log", flushed ? released : flushed);
  log = {};
}

struct Record {
  std::string bytes;
  Tick begin = 0;
  Tick end = kNever;
};

// The log must be whole records in an order that agrees with time, with all that ended before
// `since`. On global, what follows those may still be partial.
void check_log(const std::deque<Record>& records, std::string_view log, Tick since, bool whole) {
  std::set<const Record*> seen;
  Tick latest = 0;
  while (!log.empty()) {
    const auto record = std::find_if(records.begin(), records.end(),
                                     [&](const Record& any) { return log.starts_with(any.bytes); });
    if (record == records.end() && !whole) break;
    expect(record != records.end(), "at #{} the log has a torn record", since);
    expect(seen.insert(&*record).second, "the log has append #{} twice", record->begin);
    expect(record->end > latest, "the log has append #{} after #{}", record->begin, latest);
    latest = std::max(latest, record->begin);
    log.remove_prefix(record->bytes.size());
  }
  for (const Record& record : records) {
    expect(record.end > since || seen.contains(&record), "at #{} the log{} lacks append #{}", since,
           whole ? "" : " on global", record.begin);
  }
}

Co<> append(Job& job, const Descriptor& log, std::deque<Record>& records) {
  co_await log.node->lock_inode(log.id);
  const Tick begin = job.model.tick();
  const Size length{job.world.random.spread(8, 2000)};
  Record& record = records.emplace_back();
  record = {std::string(as_text(pattern(begin, {{}, Offset{} + length}))), begin};
  job.world.trace("#{} {}: append {} bytes", begin, log.node->name(), length.bytes);
  const Result<void> written = co_await calls::write(log, {}, record.bytes, true);
  log.node->unlock_inode(log.id);
  if (succeeded(job.world, "append", written)) record.end = job.model.tick();
}

Co<> appender(Job& job, const GlobalDir& global, std::deque<Record>& records) {
  Descriptor log;
  for (int left = 10; left > 0; --left) {
    co_await job.think();
    if (!log) log = co_await open_log(job, {.read = true, .write = true, .append = true});
    if (!log) continue;
    const uint64_t choice = job.world.random.below(100);
    const Tick since = job.model.tick();
    if (choice < 65) {
      co_await append(job, log, records);
    } else if (choice < 80) {
      job.world.trace("#{} {}: read the log", since, log.node->name());
      const Result<std::string> read = co_await calls::read(log, {{}, Offset{} + kChunkSize});
      if (succeeded(job.world, "reading the log", read)) check_log(records, *read, since, true);
    } else if (choice < 88) {
      job.world.trace("#{} {}: sync the log", since, log.node->name());
      const Result<void> synced = co_await calls::sync(*log.node, log.id);
      if (succeeded(job.world, "syncing the log", synced) && !job.world.plan.sync_to_stage) {
        check_log(records, read_file(global.locate("log").path), since, false);
      }
    } else {
      co_await close_log(job, log);
    }
  }
}

Co<> locker(Job& job, std::vector<Descriptor>& holders) {
  for (int left = 3; left > 0; --left) {
    Descriptor log = co_await open_log(job, {.read = true});
    if (!log) continue;
    pb::Request request;
    request.mutable_lock()->set_file(raw(log.id));
    request.mutable_lock()->set_wait(true);
    pb::Lock& lock = *request.mutable_lock()->mutable_lock();
    lock.set_kind(pb::Lock::EXCLUSIVE);
    lock.set_flock(job.world.plan.lockers % 2 == 0);
    lock.set_owner(job.model.tick());
    lock.set_handle(raw(log.handle));
    lock.set_end(UINT64_MAX);
    const Result<pb::Reply> locked = co_await calls::ask(log, request);
    if (succeeded(job.world, "lock", locked)) {
      std::erase_if(holders, [](const Descriptor& holder) { return !holder; });
      expect(holders.empty() || !log, "two processes hold an exclusive lock");
      holders.push_back(log);
      co_await job.think();
      if (log) holders.clear();
    }
    co_await close_log(job, log);
  }
}

}  // namespace

Co<> append_to_log(Job& job, const GlobalDir& global) {
  std::deque<Record> records;
  Group group(job.world);
  for (size_t i = 0; i < job.world.plan.appenders; ++i) group.spawn(appender(job, global, records));
  co_await group.join();
  if (records.empty()) co_return;
  const Tick since = job.model.tick();
  NodeHost* node = co_await job.any_node();
  const Result<pb::Reply> drained = co_await job.client.drain(*node);
  if (succeeded(job.world, "drain", drained)) {
    check_log(records, read_file(global.locate("log").path), since, false);
  }
}

Co<> contend_for_lock(Job& job) {
  std::vector<Descriptor> holders;
  Group group(job.world);
  for (size_t i = 0; i < job.world.plan.lockers; ++i) group.spawn(locker(job, holders));
  co_await group.join();
}

}  // namespace warren::sim
