#include "client.h"
#include "warren/protocol.h"

namespace warren::sim {
namespace {

pb::Name encoded(const Name& name) { return name_in(name.dir->id, name.leaf); }

void learn_id(File& file, FileId id) {
  expect(file.id == FileId{} || file.id == id, "file {} has become file {}", raw(file.id), raw(id));
  file.id = id;
}

}  // namespace

Tick Client::begin(const NodeHost& node, std::string_view call, const File& file, Range range) {
  const Tick tick = model_.tick();
  world_.trace("#{} {}: {} file {} (mode {:o}) {}-{}", tick, node.name(), call, raw(file.id),
               file.mode, range.begin.bytes, range.end.bytes);
  return tick;
}

Co<Result<pb::Reply>> Client::ask_for(NodeHost& node, const Name& name) {
  pb::Request request;
  *request.mutable_lookup() = encoded(name);
  request.mutable_caller()->set_pid(world_.random.below(2));
  co_return co_await calls::ask(node, request);
}

Co<File*> Client::look_up(NodeHost& node, Name& name) {
  const Tick since = begin(node, "look up " + name.leaf + " in", *name.dir);
  const Result<pb::Reply> reply = co_await ask_for(node, name);
  if (!reply && reply.error().errnum == ENOENT) {
    expect(name.may_mean(nullptr, since), "lookup #{} did not find '{}'", since, name.leaf);
    co_return nullptr;
  }
  if (!succeeded_on(*name.dir, "lookup", reply)) co_return nullptr;
  for (const Binding& binding : name.bindings) {
    File* file = binding.file;
    if (file == nullptr || !file->is_tagged(reply->attr().mode()) || !name.may_mean(file, since)) {
      continue;
    }
    learn_id(*file, FileId{reply->file()});
    co_return file;
  }
  throw Violation(fmt::format("lookup #{} of '{}' found file {}", since, name.leaf, reply->file()));
}

Co<> Client::list(NodeHost& node, File& dir) {
  const Tick since = begin(node, "list", dir);
  pb::Request request;
  request.set_list(raw(dir.id));
  const Result<pb::Reply> reply = co_await calls::ask(node, request);
  if (!succeeded_on(dir, "readdir", reply)) co_return;
  const auto& listed = reply->listing().names();
  for (const std::string& leaf : listed) {
    expect(dir.names.contains(leaf) || leaf == "log", "listing #{} has '{}'", since, leaf);
  }
  for (const auto& entry : dir.names) {
    const Name& name = entry.second;
    const auto count = std::count(listed.begin(), listed.end(), name.leaf);
    const auto explains = [&](const Binding& binding) {
      return count == (binding.file != nullptr ? 1 : 0) && name.may_mean(binding.file, since);
    };
    expect(std::any_of(name.bindings.begin(), name.bindings.end(), explains),
           "listing #{} has '{}' {} times", since, name.leaf, count);
  }
}

void Client::begin_rebinding(const std::vector<Rebinding>& changes) {
  const Tick tick = model_.tick();
  for (const auto& [name, file] : changes) {
    world_.trace("#{} gives '{}' in {} to mode {:o}", tick, name->leaf, raw(name->dir->id),
                 file != nullptr ? file->mode : 0);
    // The last of several changes is a rename's source.
    if (name->file() != nullptr && name == changes.front().name) name->file()->may_be_gone = true;
    name->busy = true;
    name->bindings.push_back({file, tick});
  }
}

// After a failure only a look can tell, once the call can no longer be on its way.
Co<> Client::end_rebinding(const std::vector<NodeHost*>& nodes,
                           const std::vector<Rebinding>& changes, bool certain) {
  const auto [first, wanted] = changes.front();
  bool happened = certain;
  while (!certain) {
    for (NodeHost* node : nodes) co_await node->mounted();
    const Result<pb::Reply> reply = co_await ask_for(*nodes.front(), *first);
    certain = (!reply && reply.error().errnum == ENOENT) || succeeded(world_, "lookup", reply);
    happened = wanted == nullptr ? !reply : reply && wanted->is_tagged(reply->attr().mode());
    if (happened && reply) learn_id(*wanted, FileId{reply->file()});
  }
  const Tick tick = model_.tick();
  world_.trace("#{} '{}' has {}changed", tick, first->leaf, happened ? "" : "not ");
  for (const auto& [name, file] : changes) {
    name->busy = false;
    name->bindings.back().end = tick;
    if (file != nullptr && happened) file->created = std::min(file->created, tick);
    if (!happened) name->bindings.pop_back();
    expect(name->on_global < name->bindings.size(), "global shows a call that had no effect");
  }
}

Co<> Client::rebind(NodeHost& node, const pb::Request& request,
                    const std::vector<Rebinding>& changes) {
  begin_rebinding(changes);
  // The kernel looks first.
  for (const Rebinding& change : changes) co_await look_up(node, *change.name);
  const Result<pb::Reply> reply = co_await calls::ask(node, request);
  File* file = changes.front().file;
  const bool certain = request.has_link() ? succeeded_on(*file, "link", reply)
                                          : succeeded(world_, "a change of names", reply);
  if (certain && request.has_make()) learn_id(*file, FileId{reply->file()});
  const std::vector nodes{&node};
  co_await end_rebinding(nodes, changes, certain);
}

Co<> Client::create_on(NodeHost& node, Name& name, OpenMode mode, std::vector<Stream>& streams) {
  File& file = *name.file();
  const Tick since = begin(node, "create", file);
  ++file.writers;
  pb::Request request;
  *request.mutable_make()->mutable_name() = encoded(name);
  request.mutable_make()->set_mode(file.mode);
  const Result<Descriptor> opened = co_await calls::open(node, request, mode);
  if (!opened && opened.error().errnum == EEXIST && mode.exclusive) co_return;
  if (!succeeded(world_, "create", opened)) co_return;
  expect(!mode.exclusive || streams.empty(), "two exclusive creations of '{}' won", name.leaf);
  learn_id(file, opened->id);
  streams.push_back({*opened, &file, mode, {}, since, true});
}

Co<std::vector<Stream>> Client::create(const std::vector<NodeHost*>& nodes, Name& name,
                                       OpenMode mode, mode_t bits) {
  File& file = model_.add_file(S_IFREG);
  if (bits != 0) file.mode = bits;
  const std::vector<Rebinding> changes(1, {&name, &file});
  model_.begin_version(file, model_.tick());
  begin_rebinding(changes);
  co_await look_up(*nodes.front(), name);
  std::vector<Stream> streams;
  Group racers(world_);
  for (NodeHost* node : nodes) racers.spawn(create_on(*node, name, mode, streams));
  co_await racers.join();
  co_await end_rebinding(nodes, changes, streams.size() == nodes.size());
  co_return streams;
}

Co<> Client::make_directory(NodeHost& node, Name& name) {
  const std::vector<Rebinding> changes(1, {&name, &model_.add_file(S_IFDIR)});
  pb::Request request;
  *request.mutable_make()->mutable_name() = encoded(name);
  request.mutable_make()->set_mode(changes[0].file->mode);
  co_await rebind(node, request, changes);
}

Co<> Client::link(NodeHost& node, File& file, Name& name) {
  const std::vector<Rebinding> changes(1, {&name, &file});
  model_.allow_publishing(file);
  pb::Request request;
  request.mutable_link()->set_file(raw(file.id));
  *request.mutable_link()->mutable_name() = encoded(name);
  co_await rebind(node, request, changes);
}

Co<> Client::remove(NodeHost& node, Name& name) {
  const std::vector<Rebinding> changes(1, {&name, nullptr});
  pb::Request request;
  *request.mutable_remove()->mutable_name() = encoded(name);
  request.mutable_remove()->set_directory(name.file()->is_directory());
  co_await rebind(node, request, changes);
}

Co<> Client::rename(NodeHost& node, Name& from, Name& to) {
  std::vector<Rebinding> changes(1, {&to, from.file()});
  changes.push_back({&from, nullptr});
  model_.allow_publishing(*from.file());
  pb::Request request;
  *request.mutable_rename()->mutable_from() = encoded(from);
  *request.mutable_rename()->mutable_to() = encoded(to);
  co_await rebind(node, request, changes);
}

}  // namespace warren::sim
