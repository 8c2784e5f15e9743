#include "fuse_session.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/fuse.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "fs/stage/stage.h"
#include "warren/mounts.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr size_t kWriteHeaders = sizeof(fuse_in_header) + sizeof(fuse_write_in);
constexpr uint64_t kDirectIoAllowMmap = uint64_t{1} << 36U;  // Linux 6.6.

constexpr uint32_t kOpenParallelDirectWrites = 1U << 6U;  // Linux 6.2. Earlier ones ignore it.
// Passthrough came with Linux 6.9, after the headers that this is built with.
constexpr uint64_t kPassthrough = uint64_t{1} << 37U;
constexpr uint32_t kOpenPassthrough = 1U << 7U;
constexpr size_t kStackDepthInInitReply = offsetof(fuse_init_out, flags2) + sizeof(uint32_t);
constexpr size_t kBackingInOpenReply = offsetof(fuse_open_out, open_flags) + sizeof(uint32_t);
struct BackingMap {
  int32_t descriptor;
  uint32_t flags;
  uint64_t padding;
};

// libfuse's hooks get the operations' user data, so the session is found through this instead.
thread_local FuseSession* serving = nullptr;  // NOLINT(*-avoid-non-const-global-variables)

template <class Record>
Record load(const std::vector<char>& request, size_t position) {
  Record record{};
  std::memcpy(&record, &request[position], sizeof record);
  return record;
}

void to_file_id(std::vector<char>& request, size_t position, FileId root) {
  uint64_t file =
      load<uint64_t>(request, position) % (uint64_t{1} << FuseSession::kGenerationShift);
  if (file == FUSE_ROOT_ID) file = raw(root);
  std::memcpy(&request[position], &file, sizeof file);
}

}  // namespace

void FuseSession::check_usable(const Path& mountpoint) {
  std::error_code unreachable;
  if (!std::filesystem::is_directory(mountpoint, unreachable)) {
    fail(ENOENT, quote(mountpoint.native()) + " is not a directory; create the mount point first");
  }
  if (const Fd device(::open("/dev/fuse", O_RDWR | O_CLOEXEC)); !device) {
    const Error error = system_error(errno, "cannot open /dev/fuse");
    fail(error.errnum, error.message +
                           "; ask an admin to load the fuse module and open the device "
                           "to you, or to pass it into the container");
  }
}

FuseSession::~FuseSession() {
  unmount();
  if (session_ != nullptr) fuse_session_destroy(session_);
}

void FuseSession::mount(const fuse_lowlevel_ops& operations, void* userdata, Options options) {
  options_ = std::move(options);
  char* mount_options = nullptr;
  fuse_opt_add_opt(&mount_options, "subtype=warren");
  fuse_opt_add_opt_escaped(&mount_options, ("fsname=" + options_.source).c_str());
  if (options_.allow_other) fuse_opt_add_opt(&mount_options, "allow_other,default_permissions");
  if (options_.read_only) fuse_opt_add_opt(&mount_options, "ro");
  fuse_args arguments{};
  for (const char* argument : {"warren", "-o", static_cast<const char*>(mount_options)}) {
    fuse_opt_add_arg(&arguments, argument);
  }
  std::free(mount_options);  // NOLINT(*-no-malloc)
  session_ = fuse_session_new(&arguments, &operations, sizeof operations, userdata);
  fuse_opt_free_args(&arguments);
  if (session_ == nullptr || fuse_session_mount(session_, options_.mountpoint.c_str()) != 0) {
    fail(EPERM,
         fmt::format("cannot mount on {}; check that it is yours and that fuse3 is installed",
                     quote(options_.mountpoint.native())));
  }
  mounted_ = true;
  serving = this;
  const int device = fuse_session_fd(session_);
  const fuse_custom_io hooks{.writev = write_reply,
                             .read = [](int, void*, size_t, void*) -> ssize_t { return -1; }};
  fuse_session_custom_io(session_, &hooks, device);
  check(::fcntl(device, F_SETFL, O_NONBLOCK), "fcntl");
  request_.resize(kWriteHeaders + Stage::kLargestWrite.bytes);
  // The kernel pins its target page by page, which is quickest within one huge page.
  constexpr size_t kHugePage = records::kHugePage.bytes;
  inbox_.reset(static_cast<char*>(std::aligned_alloc(kHugePage, kHugePage)));
  ::madvise(inbox_.get(), kHugePage, MADV_HUGEPAGE);
  loop_.watch(device, [this] { receive(); });
}

void FuseSession::unmount() {
  if (!std::exchange(mounted_, false)) return;
  const int device = fuse_session_fd(session_);
  loop_.unwatch(device);
  // Cuts the connection, but keeps the number for replies that are still to come.
  ::dup3(open_file("/dev/null", O_RDWR).get(), device, O_CLOEXEC);
  if (const auto mount = find_mount(options_.mountpoint);
      mount && mount->source == options_.source) {
    if (const auto detached = attempt([&] { detach_mount(options_.mountpoint, true); });
        !detached) {
      spdlog::warn("{}", detached.error().message);
    }
  }
}

// Requests that have to go on to the coordinator go together, if more are waiting already.
void FuseSession::receive() {
  constexpr int kMostAtOnce = 32;
  replied_ = false;
  for (int i = 0; i < kMostAtOnce && mounted_ && !replied_ && receive_one(); ++i) continue;
}

bool FuseSession::receive_one() {
  const MutableBytes zone = options_.landing_zone();
  const std::array parts{
      iovec{request_.data(), kWriteHeaders},
      iovec{zone.empty() ? inbox_.get() : zone.data(), Stage::kLargestWrite.bytes}};
  const ssize_t length = ::readv(fuse_session_fd(session_), parts.data(), parts.size());
  if (length < 0) {
    if (errno != ENODEV && errno != ECONNABORTED) return false;
    unmount();
    options_.on_unmounted();
    return false;
  }
  inspect(length, {static_cast<const char*>(parts[1].iov_base),
                   std::max<size_t>(length, kWriteHeaders) - kWriteHeaders});
  options_.on_request();
  const fuse_buf buffer{.size = static_cast<size_t>(length), .mem = request_.data()};
  fuse_session_process_buf(session_, &buffer);
  if (std::exchange(initialising_, false)) options_.on_serving();
  return true;
}

// Takes from the raw request what libfuse does not pass on.
void FuseSession::inspect(size_t length, Bytes landed) {
  constexpr size_t kBody = sizeof(fuse_in_header);
  const uint32_t opcode = load<fuse_in_header>(request_, 0).opcode;
  to_file_id(request_, offsetof(fuse_in_header, nodeid), options_.root);
  if (opcode == FUSE_RENAME || opcode == FUSE_RENAME2) to_file_id(request_, kBody, options_.root);
  if (opcode == FUSE_WRITE) {
    write_data_ = landed;
    drops_privileges_ =
        (load<fuse_write_in>(request_, kBody).write_flags & FUSE_WRITE_KILL_SUIDGID) != 0;
    return;
  }
  std::memmove(&request_[kWriteHeaders], landed.data(), landed.size());
  drops_privileges_ = (opcode == FUSE_SETATTR &&
                       (load<fuse_setattr_in>(request_, kBody).valid & FATTR_KILL_SUIDGID) != 0) ||
                      (opcode == FUSE_OPEN && (load<fuse_open_in>(request_, kBody).open_flags &
                                               FUSE_OPEN_KILL_SUIDGID) != 0);
  if (opcode != FUSE_INIT) return;
  const auto init = load<fuse_init_in>(request_, kBody);
  const bool extended = (init.flags & FUSE_INIT_EXT) != 0 && length >= kBody + sizeof init;
  offered_features_ = init.flags | (extended ? uint64_t{init.flags2} << 32U : 0);
  initialising_ = true;
}

ssize_t FuseSession::write_reply(int fd, iovec* parts, int count, void* /*userdata*/) {
  // Other threads only send notifications.
  if (serving != nullptr) {
    if (serving->initialising_ && count == 2) serving->extend_init_reply(parts[1]);
    if (serving->next_backing_) serving->extend_open_reply(parts[count - 1]);
    serving->replied_ = true;
    serving->loop_.stay_awake();  // A busy application's next request is about to come.
  }
  return ::writev(fd, parts, count);
}

void FuseSession::extend_init_reply(iovec& body) {
  if (body.iov_len < sizeof(fuse_init_out)) return;
  // Without KILLPRIV_V2, each write is preceded by a getxattr.
  const uint64_t features =
      offered_features_ & (FUSE_PARALLEL_DIROPS | FUSE_HANDLE_KILLPRIV_V2 | FUSE_INIT_EXT |
                           kDirectIoAllowMmap | (::geteuid() == 0 ? kPassthrough : 0));
  auto* reply = static_cast<fuse_init_out*>(body.iov_base);
  reply->flags |= static_cast<uint32_t>(features);
  reply->flags2 |= static_cast<uint32_t>(features >> 32U);
  can_map_direct_files_ = (features & kDirectIoAllowMmap) != 0;
  can_pass_through_ = (features & kPassthrough) != 0;
  const uint32_t stack_depth = can_pass_through_ ? 1 : 0;
  std::memcpy(static_cast<char*>(body.iov_base) + kStackDepthInInitReply, &stack_depth,
              sizeof stack_depth);
}

void FuseSession::extend_open_reply(iovec& body) {
  char* reply = static_cast<char*>(body.iov_base) + body.iov_len - sizeof(fuse_open_out);
  uint32_t& flags = reinterpret_cast<fuse_open_out*>(reply)->open_flags;
  const int32_t backing = *std::exchange(next_backing_, std::nullopt);
  if ((flags & FOPEN_DIRECT_IO) != 0) flags |= kOpenParallelDirectWrites;
  if (backing != 0) flags |= kOpenPassthrough;
  std::memcpy(reply + kBackingInOpenReply, &backing, sizeof backing);
}

int32_t FuseSession::add_backing(int descriptor) const {
  const BackingMap map{.descriptor = descriptor};
  return std::max(::ioctl(fuse_session_fd(session_), _IOW(FUSE_DEV_IOC_MAGIC, 1, BackingMap), &map),
                  0);
}

void FuseSession::remove_backing(int32_t id) const {
  ::ioctl(fuse_session_fd(session_), _IOW(FUSE_DEV_IOC_MAGIC, 2, uint32_t), &id);
}

// With a negative offset the kernel takes no lock that a request could hold.
void FuseSession::forget_attrs(FileId file) {
  if (mounted_) fuse_lowlevel_notify_inval_inode(session_, node_id(file), -1, 0);
}

void FuseSession::forget_pages(FileId file, Task done) { renew_pages(file, {}, std::move(done)); }

// Dropping pages makes the kernel ignore the answers to getattr that are on their way, so the size
// must come another way. A notice to store the last byte extends the file before it fetches that
// byte, and with no byte to fetch it does nothing else.
void FuseSession::renew_pages(FileId file, Offset size, Task done) {
  if (!mounted_) return done();
  const auto notify = [this, node = node_id(file), size] {
    fuse_lowlevel_notify_inval_inode(session_, node, 0, 0);
    if (size == Offset{}) return;
    fuse_notify_store_out store{.nodeid = node, .offset = size.bytes - 1, .size = 1};
    fuse_out_header header{.len = sizeof header + sizeof store + 1, .error = FUSE_NOTIFY_STORE};
    const std::array parts{iovec{&header, sizeof header}, iovec{&store, sizeof store},
                           iovec{nullptr, 1}};
    std::ignore = ::writev(fuse_session_fd(session_), parts.data(), parts.size());
  };
  loop_.offload(notify, std::move(done));
}

}  // namespace warren
