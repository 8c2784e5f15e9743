// The preload library's questions.

#include <unistd.h>

#include <cstring>

#include "fuse_server.h"

namespace warren {
namespace {

template <class Question>
Question parse(const void* bytes, size_t size) {
  Question question{};
  std::memcpy(&question, bytes, std::min(size, sizeof question));
  return question;
}

void on_ioctl(fuse_req_t request, fuse_ino_t /*file*/, unsigned command, void* /*argument*/,
              fuse_file_info* info, unsigned flags, const void* bytes, size_t size,
              size_t /*room*/) {
  FuseServer& server = FuseServer::of(request);
  const HandleId handle{info->fh};
  // The stage is closed to other users.
  const bool may_ask = (flags & FUSE_IOCTL_DIR) == 0 && fuse_req_ctx(request)->uid == ::geteuid();
  const auto reply = server.call(request)->answer([](fuse_req_t live, const auto& answer) {
    fuse_reply_ioctl(live, 0, &answer, sizeof answer);
  });
  switch (may_ask ? command : 0) {
    case preload::kAttach:
      return server.permits.attach(handle, parse<preload::Attach>(bytes, size), reply);
    case preload::kLane:
      return reply(server.permits.lane(handle, parse<preload::Lane>(bytes, size)));
    case preload::kLocate:
      return server.permits.locate(handle, parse<Offset>(bytes, size), reply);
    default:
      return reply(Result<int>(Error{ENOTTY}));
  }
}

}  // namespace

void add_preload_operations(fuse_lowlevel_ops& operations) { operations.ioctl = on_ioctl; }

}  // namespace warren
