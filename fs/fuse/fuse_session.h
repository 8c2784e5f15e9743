#pragma once

#include "fs/open_file.h"
#include "fuse.h"
#include "warren/event_loop.h"

namespace warren {

// A mounted FUSE connection, read by the event loop.
//
// libfuse parses requests and formats replies, but this class reads the device, so that a write's
// bytes land in the stage with no further copy. It also asks the kernel for the features that
// libfuse 3.14 has no name for.
class FuseSession final : public KernelCaches {
 public:
  struct Options {
    Path mountpoint;
    std::string source;  // As the mount table shows it.
    bool allow_other = false;
    std::function<MutableBytes()> landing_zone;
    Task on_request;  // Before each is handled.
    Task on_serving;
    Task on_unmounted;
    FileId root = FileId::root;  // The directory that the kernel knows as its root.
    bool read_only = false;
  };

  // A node id is a file id, with a generation in these bits that requests arrive without.
  static constexpr unsigned kGenerationShift = 56;

  // Throws a clear error if this user cannot mount here.
  static void check_usable(const Path& mountpoint);

  explicit FuseSession(EventLoop& loop) : loop_(loop) {}
  FuseSession(const FuseSession&) = delete;
  FuseSession& operator=(const FuseSession&) = delete;
  ~FuseSession() override;

  void mount(const fuse_lowlevel_ops& operations, void* userdata, Options options);
  // Whatever still uses the mount gets errors.
  void unmount();

  // About the request that is being dispatched.
  Bytes write_data() const { return write_data_; }
  bool drops_privileges() const { return drops_privileges_; }

  bool can_map_direct_files() const { return can_map_direct_files_; }
  // Passthrough, by which the kernel reads another file in a handle's place. It needs root.
  bool can_pass_through() const { return can_pass_through_; }
  // Returns the kernel's id for the descriptor's file, or zero if it will not have it.
  int32_t add_backing(int descriptor) const;
  void remove_backing(int32_t id) const;
  // The next reply must be to an open or a create. The backing is zero for an ordinary one.
  void expect_open_reply(int32_t backing) { next_backing_ = backing; }

  void forget_attrs(FileId file) override;
  void forget_pages(FileId file, Task done) override;
  // The same, while calls of getattr are waiting. The file has at least that size.
  void renew_pages(FileId file, Offset size, Task done);

 private:
  // For notifications.
  fuse_ino_t node_id(FileId file) const { return raw(file == options_.root ? FileId::root : file); }
  static ssize_t write_reply(int fd, iovec* parts, int count, void* userdata);
  void receive();
  bool receive_one();
  void inspect(size_t length, Bytes landed);
  void extend_init_reply(iovec& body);
  void extend_open_reply(iovec& body);

  EventLoop& loop_;
  Options options_;
  fuse_session* session_ = nullptr;
  bool mounted_ = false;
  bool replied_ = false;
  bool initialising_ = false;
  std::vector<char> request_;
  std::unique_ptr<char, decltype(&std::free)> inbox_{nullptr,
                                                     std::free};  // For data, if not the stage.
  Bytes write_data_;
  bool drops_privileges_ = false;
  uint64_t offered_features_ = 0;
  bool can_map_direct_files_ = false;
  bool can_pass_through_ = false;
  std::optional<int32_t> next_backing_;
};

}  // namespace warren
