#include "apps.h"

namespace warren::sim {
namespace {

// Writes every `ranks`th record, as the ranks of an MPI program do to one file.
Co<> write_records(Job& job, Stream stream, size_t rank, size_t ranks, Size record) {
  const Offset end = stream.file->window + job.world.plan.window;
  Offset at = stream.file->window + record * rank;
  for (int left = 4; left > 0 && at + record <= end; --left, at = at + record * ranks) {
    co_await job.client.write(stream, {at, at + record});
  }
  if (job.world.random.percent(10)) co_await job.client.sync(*stream.descriptor.node, *stream.file);
  co_await job.client.close(stream);
}

Co<> write_file(Job& job, std::vector<NodeHost*> nodes, Name& name) {
  const Size record{job.world.random.spread(10, job.world.plan.largest_write.bytes)};
  const std::vector<Stream> streams = co_await job.client.create(nodes, name, {.write = true});
  Group ranks(job.world);
  for (size_t rank = 0; rank < streams.size(); ++rank) {
    ranks.spawn(write_records(job, streams[rank], rank, streams.size(), record));
  }
  co_await ranks.join();
}

Co<> write_checkpoint(Job& job, File& dir) {
  Group files(job.world);
  if (job.world.random.percent(50)) {
    files.spawn(write_file(job, job.nodes, dir.name("shared")));
  } else {
    for (NodeHost* node : job.nodes) files.spawn(write_file(job, {node}, dir.name(node->name())));
  }
  co_await files.join();
}

// By a rename, or by rewriting it.
Co<> move_marker(Job& job) {
  NodeHost& node = *job.nodes.front();
  Name& marker = job.model.root().name("latest");
  Name& draft = job.model.root().name("latest.new");
  co_await node.mounted();
  if (marker.file() != nullptr && job.world.random.percent(50)) {
    const Stream stream = co_await job.client.rewrite(node, *marker.file());
    if (stream.descriptor) co_await write_records(job, stream, 0, 1, Size{20});
    co_return;
  }
  const std::vector nodes{&node};
  if (draft.file() == nullptr) co_await write_file(job, nodes, draft);
  if (draft.file() != nullptr) co_await job.client.rename(node, draft, marker);
}

Co<> verify_and_delete(Job& job, Name& checkpoint) {
  bool emptied = true;
  for (auto& entry : checkpoint.file()->names) {
    Name& name = entry.second;
    if (name.file() == nullptr) continue;
    NodeHost* node = co_await job.any_node();
    Stream stream = co_await job.client.open(*node, *name.file(), {.read = true});
    if (stream.descriptor) {
      const Offset window = stream.file->window;
      co_await job.client.read(stream, {window, window + job.world.plan.window});
      co_await job.client.close(stream);
    }
    co_await job.client.remove(*node, name);
    emptied = emptied && name.file() == nullptr;
  }
  NodeHost* node = co_await job.any_node();
  if (emptied) co_await job.client.remove(*node, checkpoint);
}

}  // namespace

Co<> checkpoint_loop(Job& job) {
  Name* previous = nullptr;
  for (size_t step = 0; step < job.world.plan.checkpoints; ++step) {
    co_await job.think();
    Name& name = job.model.root().name("step-" + std::to_string(step));
    NodeHost* node = co_await job.any_node();
    co_await job.client.make_directory(*node, name);
    if (name.file() == nullptr) continue;
    co_await write_checkpoint(job, *name.file());
    co_await move_marker(job);
    if (previous != nullptr) co_await verify_and_delete(job, *previous);
    previous = &name;
  }
}

}  // namespace warren::sim
