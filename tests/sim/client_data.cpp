#include "client.h"

namespace warren::sim {
namespace {

using Kind = Change::Kind;

pb::Request truncation(const File& file, Offset size, bool through_handle) {
  pb::Request request;
  request.mutable_set_attr()->set_file(raw(file.id));
  request.mutable_set_attr()->set_size(size.bytes);
  request.mutable_set_attr()->set_through_handle(through_handle);
  return request;
}

void expect_explained(const Result<Tick>& explained, std::string_view call, Tick since) {
  if (!explained)
    throw Violation(fmt::format("{} #{}: {}", call, since, explained.error().message));
}

}  // namespace

Co<Change*> Client::begin_change(NodeHost& node, File& file, Kind kind, Range range) {
  constexpr std::array kCalls{"write", "truncate", "punch", "extend"};
  co_await node.lock_inode(file.id);
  co_return &file.history.add(kind, range, begin(node, kCalls.at(raw(kind)), file, range));
}

Co<> Client::end_change(NodeHost& node, File& file, Change& change, bool has_succeeded,
                        Stream* stream) {
  node.unlock_inode(file.id);
  // A write that never returned has a stamp that nothing has waited for.
  if (!has_succeeded && change.kind == Kind::write) co_return;
  if (!has_succeeded) co_await node.mounted();
  change.succeeded = has_succeeded;
  change.end = model_.tick();
  world_.trace("#{} ends #{}", change.end, change.begin);
  if (stream == nullptr) co_return;
  stream->changes.push_back(&change);
  stream->last_change = change.begin;
}

Co<Stream> Client::open(NodeHost& node, File& file, OpenMode mode) {
  Stream stream{{}, &file, mode, {}, begin(node, mode.write ? "open to write" : "open", file)};
  if (mode.write) ++file.writers;
  Change* change = nullptr;
  if (mode.truncate) change = co_await begin_change(node, file, Kind::resize, kWholeFile);
  pb::Request request;
  request.mutable_open()->set_file(raw(file.id));
  const Result<Descriptor> opened = co_await calls::open(node, request, mode);
  if (succeeded_on(file, "open", opened)) stream.descriptor = *opened;
  if (change != nullptr) co_await end_change(node, file, *change, !!opened, &stream);
  co_return stream;
}

Co<Stream> Client::rewrite(NodeHost& node, File& file) {
  model_.begin_version(file, model_.tick());
  return open(node, file, {.write = true, .truncate = true});
}

Co<> Client::write(Stream& stream, Range range) {
  NodeHost& node = *stream.descriptor.node;
  Change* change = co_await begin_change(node, *stream.file, Kind::write, range);
  const Result<void> written =
      co_await calls::write(stream.descriptor, range.begin, pattern(change->begin, range), false);
  co_await end_change(node, *stream.file, *change, succeeded(world_, "write", written), &stream);
}

Co<std::optional<std::string>> Client::read(const Stream& stream, Range range) {
  const Tick since = begin(*stream.descriptor.node, "read", *stream.file, range);
  Result<std::string> bytes = co_await calls::read(stream.descriptor, range);
  if (!succeeded(world_, fmt::format("read #{}", since), bytes)) co_return std::nullopt;
  const Sight sight{range.begin, *bytes, size_of(*bytes) < range.length()};
  expect_explained(stream.file->history.explain(sight, {since}), "read", since);
  co_return std::move(*bytes);
}

Co<> Client::change_through(Stream& stream, const pb::Request& request, Kind kind, Range range) {
  NodeHost& node = *stream.descriptor.node;
  Change* change = co_await begin_change(node, *stream.file, kind, range);
  const Result<pb::Reply> reply = co_await calls::ask(stream.descriptor, request);
  co_await end_change(node, *stream.file, *change, succeeded(world_, "resize", reply), &stream);
}

Co<> Client::truncate(Stream& stream, Offset size) {
  const pb::Request request = truncation(*stream.file, size, true);
  co_await change_through(stream, request, Kind::resize, {size, kMaxOffset});
}

Co<> Client::truncate(NodeHost& node, File& file, Offset size) {
  model_.allow_publishing(file);
  Change* change = co_await begin_change(node, file, Kind::resize, {size, kMaxOffset});
  const pb::Request request = truncation(file, size, false);
  const Result<pb::Reply> reply = co_await calls::ask(node, request);
  co_await end_change(node, file, *change, succeeded_on(file, "truncate", reply), nullptr);
  change->settled = change->end;
}

Co<> Client::allocate(Stream& stream, Range range, bool punch) {
  pb::Request request;
  pb::Allocate& allocate = *request.mutable_allocate();
  allocate.mutable_span()->set_file(raw(stream.file->id));
  allocate.mutable_span()->set_begin(range.begin.bytes);
  allocate.mutable_span()->set_end(range.end.bytes);
  allocate.set_punch(punch);
  allocate.set_keep_size(punch);
  if (!punch) range.begin = range.end;
  const Kind kind = punch ? Kind::punch : Kind::extend;
  co_await change_through(stream, request, kind, range);
}

Co<> Client::stat(NodeHost& node, File& file) {
  const Tick since = begin(node, "stat", file);
  pb::Request request;
  request.set_get_attr(raw(file.id));
  const Result<pb::Reply> reply = co_await calls::ask(node, request);
  if (!succeeded_on(file, "stat", reply)) co_return;
  expect_explained(file.history.explain_size(Offset{reply->attr().size()}, {since}), "stat", since);
}

Co<> Client::chmod(NodeHost& node, File& file) {
  begin(node, "chmod", file);
  pb::Request request;
  request.mutable_set_attr()->set_file(raw(file.id));
  request.mutable_set_attr()->mutable_change()->set_mode(file.mode ^
                                                         (world_.random.percent(50) ? S_IXUSR : 0));
  const Result<pb::Reply> reply = co_await calls::ask(node, request);
  succeeded_on(file, "chmod", reply);
}

Co<> Client::sync(NodeHost& node, File& file) {
  file.is_directory() ? model_.begin_sweep(false) : model_.allow_publishing(file);
  const Tick since = begin(node, "fsync", file);
  const bool to_stage = world_.plan.sync_to_stage;
  const Result<void> synced = co_await calls::sync(node, file.id);
  if (!synced) co_await node.mounted();
  if (file.is_directory()) model_.end_sweep();
  if (!succeeded_on(file, "fsync", synced)) co_return;
  world_.trace("ends #{}", since);
  file.settle(since, to_stage ? model_.tick() : since);
  Tick& through = to_stage ? model_.synced_to_stage_through : model_.durable_through;
  through = std::max(through, since);
  global_.check();
}

Co<> Client::flush(Stream& stream) {
  model_.allow_publishing(*stream.file);
  begin(*stream.descriptor.node, "close a duplicate of", *stream.file);
  const Result<void> flushed = co_await calls::flush(stream.descriptor);
  succeeded(world_, "close", flushed);
}

Co<> Client::close(Stream& stream) {
  File& file = *stream.file;
  NodeHost& node = *stream.descriptor.node;
  model_.allow_publishing(file);
  const Tick since = begin(node, "close", file);
  const Result<void> flushed = co_await calls::flush(stream.descriptor);
  Tick closed = model_.tick();
  const Result<void> released = co_await calls::release(stream.descriptor);
  if (!succeeded(world_, "close", flushed) || (stream.changes.empty() && !stream.created))
    co_return;
  // A file with nothing in it counts as closed only once its last writer's release has arrived.
  if (file.history.may_be_empty({stream.last_change})) {
    const pb::Request nothing;
    const Result<pb::Reply> arrived = co_await calls::ask(stream.descriptor, nothing);
    if (!released || !arrived || --file.writers > 0) co_return;
    closed = model_.tick();
  }
  world_.trace("#{} ends #{}", closed, since);
  for (Change* change : stream.changes) change->settled = std::min(change->settled, closed);
  file.born = std::min(file.born, closed);
}

Co<Result<pb::Reply>> Client::drain(NodeHost& node) {
  model_.begin_sweep(true);
  const Tick since = begin(node, "drain", model_.root());
  pb::Request request;
  request.mutable_drain();
  const Result<pb::Reply> drained = co_await calls::ask(node, request);
  if (!drained) co_await node.mounted();
  model_.end_sweep();
  if (!drained) co_return drained;
  world_.trace("ends #{}", since);
  for (File& file : model_.files()) file.settle(since, since);
  model_.durable_through = std::max(model_.durable_through, since);
  global_.check();
  co_return drained;
}

}  // namespace warren::sim
