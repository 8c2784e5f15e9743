#include "calls.h"

namespace warren::sim {
namespace calls {

Co<Result<pb::Reply>> ask(NodeHost& node, const pb::Request& request) {
  return node.call<pb::Reply>(node.incarnation(),
                              [&](Node& server, const auto& reply) { server.ask(request, reply); });
}

Co<Result<pb::Reply>> ask(const Descriptor& file, const pb::Request& request) {
  return file.node->call<pb::Reply>(file.incarnation, [&](Node& server, const auto& reply) {
    if (request.has_set_attr() || request.has_allocate())
      server.files().find(file.handle)->dirty = true;
    server.ask(request, reply);
  });
}

Co<Result<Descriptor>> open(NodeHost& node, pb::Request& request, OpenMode mode) {
  if (request.has_make()) request.mutable_make()->set_exclusive(mode.exclusive);
  pb::Open& open =
      request.has_make() ? *request.mutable_make()->mutable_open() : *request.mutable_open();
  open.set_read(mode.read);
  open.set_write(mode.write);
  open.set_append(mode.append);
  open.set_truncate(mode.truncate);
  return node.call<Descriptor>(node.incarnation(), [&](Node& server, const auto& reply) {
    server.open(request, [&node, reply](const Result<OpenFiles::Opened>& opened) {
      if (!opened) return reply(opened.error());
      reply(Descriptor{&node, node.incarnation(), opened->handle, FileId{opened->reply.file()}});
    });
  });
}

Co<Result<void>> write(const Descriptor& file, Offset offset, Bytes data, bool append) {
  const Writer::Write write{file.handle, offset, data, append};
  return file.node->call<void>(file.incarnation, [write](Node& server, const auto& reply) {
    if (server.writer().write_at_once(write)) return reply({});
    server.writer().write(write, std::make_shared<bool>(false), reply);
  });
}

Co<Result<std::string>> read(const Descriptor& file, Range range) {
  return file.node->call<std::string>(
      file.incarnation, [&file, range](Node& server, const auto& reply) {
        server.reader().read(server.files().find(file.handle)->file, range, false,
                             [reply](const Result<Slices>& slices) {
                               if (!slices) return reply(slices.error());
                               std::string bytes;
                               for (const Bytes part : slices->parts) bytes += as_text(part);
                               reply(std::move(bytes));
                             });
      });
}

Co<Result<void>> sync(NodeHost& node, FileId file) {
  return node.call<void>(node.incarnation(),
                         [file](Node& server, const auto& reply) { server.sync(file, reply); });
}

Co<Result<void>> flush(const Descriptor& file) {
  return file.node->call<void>(file.incarnation, [&](Node& server, const auto& reply) {
    server.flush(file.handle, 0, reply);
  });
}

Co<Result<void>> release(const Descriptor& file) {
  return file.node->call<void>(file.incarnation, [&](Node& server, const auto& reply) {
    server.files().release(file.handle);
    reply({});
  });
}

}  // namespace calls

void expect_excused(const World& world, std::string_view call, const Error& error) {
  const Plan& plan = world.plan;
  world.trace("{} fails with errno {}: {}", call, error.errnum, error.message);
  const bool refuses = plan.has(Fault::global_refuses);
  // Until a batch has ended, readers are sent to where its files used to be.
  const bool timed_out = error.errnum == EIO || (error.errnum == ESTALE && refuses);
  expect(error.errnum == kNodeDied || (error.errnum == Storage::refusal().errnum && refuses) ||
             (timed_out && plan.long_outages),
         "{} failed for no good reason: {}", call,
         system_error(error.errnum, error.message).message);
}

}  // namespace warren::sim
