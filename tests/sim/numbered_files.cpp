#include "apps.h"

namespace warren::sim {
namespace {

struct Series {
  File& dir;
  size_t next = 0;
  bool ended = false;

  Name& name(size_t number) const { return dir.name("part-" + std::to_string(number)); }
};

Co<> make_part(Job& job, NodeHost& node, Name& name, mode_t mode) {
  if (name.busy || name.file() != nullptr) co_return;
  const std::vector nodes{&node};
  std::vector<Stream> streams = co_await job.client.create(nodes, name, {.write = true}, mode);
  for (Stream& stream : streams) {
    const Offset at = stream.file->window;
    if (job.world.random.percent(80)) co_await job.client.write(stream, {at, at + Size{100}});
    if (job.world.random.percent(10)) co_await job.think();
    co_await job.client.close(stream);
  }
}

Co<> produce(Job& job, Series& series) {
  NodeHost* node = co_await job.any_node();
  const mode_t mode = S_IFREG | S_IRWXU;
  while (series.next < job.world.plan.numbered_files) {
    co_await node->mounted();
    co_await make_part(job, *node, series.name(series.next++), mode);
  }
  series.ended = true;
}

// Goes for the names that the producer's node has reserved, or has just created.
Co<> meddle(Job& job, Series& series) {
  Random& random = job.world.random;
  for (size_t left = job.world.plan.numbered_files; left > 0 && !series.ended; --left) {
    co_await sleep(job.world, job.world.plan.network_latency * random.between(1, 40));
    NodeHost* node = co_await job.any_node();
    Name& latest = series.name(std::max<size_t>(series.next, 1) - 1);
    Name& coming = series.name(series.next);
    Name& first = series.name(0);
    const uint64_t choice = random.below(100);
    if (choice < 35) {
      File* file = co_await job.client.look_up(*node, latest);
      if (file != nullptr) co_await job.client.stat(*node, *file);
    } else if (choice < 55) {
      co_await job.client.list(*node, series.dir);
    } else if (choice < 70) {
      co_await make_part(job, *node, coming, 0);
    } else if (choice < 80) {
      const Result<pb::Reply> drained = co_await job.client.drain(*node);
      succeeded(job.world, "drain", drained);
    } else if (choice < 90) {
      co_await job.client.sync(*node, series.dir);
    } else if (!first.busy && !coming.busy && first.file() != nullptr && &first != &coming) {
      co_await job.client.rename(*node, first, coming);
    }
  }
}

}  // namespace

Co<> create_numbered_files(Job& job) {
  if (job.world.plan.numbered_files == 0) co_return;
  Name& name = job.model.root().name("series");
  NodeHost* node = co_await job.any_node();
  co_await job.client.make_directory(*node, name);
  if (name.file() == nullptr) co_return;
  Series series{*name.file()};
  Group group(job.world);
  group.spawn(produce(job, series));
  if (job.world.random.percent(70)) group.spawn(meddle(job, series));
  co_await group.join();
}

}  // namespace warren::sim
