#include "system/model_operations.h"

#include <fmt/format.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "support/compare.h"

namespace warren::testing {
namespace {

std::string done(int64_t result) {
  checked(result, "operation");
  return "done";
}

// Never waits for the other end of a FIFO, and never keeps one: each node has its own pipe.
File open_regular(const Path& path, int flags) {
  File file(path, flags | O_NONBLOCK);
  if (!S_ISREG(file.status().st_mode)) throw std::system_error(ESPIPE, std::generic_category());
  return file;
}

// For operations after which POSIX leaves the time open.
std::string touch(const File& file) { return done(futimens(file.fd(), nullptr)); }

// FUSE reports the last close asynchronously, so locks that it would drop are dropped first.
void close_slot(std::optional<File>& slot) {
  if (!slot) return;
  struct flock everything = {.l_type = F_UNLCK};
  done(fcntl(slot->fd(), F_OFD_SETLK, &everything));
  done(flock(slot->fd(), LOCK_UN));
  slot->close();
  slot.reset();
}

}  // namespace

std::string OperationSource::Place::text() const {
  return fmt::format("node{}:{}", node, path.string());
}

std::string OperationSource::Span::text() const { return fmt::format("{}+{}", offset, size); }

OperationSource::OperationSource(uint64_t seed, Repertoire repertoire, const Replica& model)
    : random_(seed), repertoire_(repertoire), model_(model) {}

off_t OperationSource::below(off_t limit) { return static_cast<off_t>(random_() % limit); }

Operation OperationSource::next() {
  struct Choice {
    int weight;
    Operation (OperationSource::*make)();
    Repertoire needs = Repertoire::kBasic;
  };
  using enum Repertoire;
  using Source = OperationSource;
  static const std::vector<Choice> choices = {
      {6, &Source::close_file},
      {24, &Source::write_bytes},
      {8, &Source::read_bytes},
      {3, &Source::stat_open_file},
      {3, &Source::truncate_open_file},
      {1, &Source::sync_file},
      {6, &Source::rewrite_file},
      {2, &Source::truncate_path},
      {4, &Source::make_directory},
      {2, &Source::make_symlink},
      {6, &Source::remove_name},
      {8, &Source::rename_path},
      {2, &Source::list_directory},
      {2, &Source::change_mode},
      {3, &Source::make_hard_link, kPortable},
      {1, &Source::make_fifo, kPortable},
      {1, &Source::change_owner, kPortable},
      {3, &Source::change_time, kPortable},
      {2, &Source::copy_range, kPortable},
      {2, &Source::read_sparsely, kPortable},
      {3, &Source::store_to_mapping, kPortable},
      {4, &Source::lock_range, kPortable},
      {2, &Source::lock_file, kPortable},
      {4, &Source::change_xattr, kFull},
      {2, &Source::change_acl, kFull},
      {3, &Source::allocate, kFull},
  };
  constexpr int kAboveEveryWeight = 25;
  for (;;) {
    const Choice& choice = choices[below(std::ssize(choices))];
    if (choice.needs <= repertoire_ && below(kAboveEveryWeight) < choice.weight) {
      return (this->*choice.make)();
    }
  }
}

Operation OperationSource::inspect() {
  const Place place = {below(std::ssize(model_.roots)), last_path_};
  return {"inspect " + place.text(),
          [=](Replica& replica) { return describe(place.in(replica), Times::kSetOnPurpose); }};
}

OperationSource::Place OperationSource::any_place() {
  Place place = {below(std::ssize(model_.roots))};
  for (off_t depth = below(3); depth >= 0; --depth) {
    place.path /= std::string(1, static_cast<char>('a' + below(5)));
    std::error_code unreachable;
    if (!fs::is_directory(place.in(model_), unreachable) && below(10) != 0) break;
  }
  last_path_ = place.path;
  return place;
}

OperationSource::Place OperationSource::existing_place(std::optional<fs::file_type> type) {
  for (;;) {
    Place place = any_place();
    std::error_code unreachable;
    const auto status = fs::symlink_status(place.in(model_), unreachable);
    if ((type ? status.type() == *type : fs::exists(status)) || below(20) == 0) return place;
  }
}

OperationSource::Span OperationSource::any_span() {
  const off_t kind = below(40);
  if (kind == 0) return {below(2 * kMiB), kMiB + below(2 * kMiB)};
  if (kind == 1) return {(1 + below(4)) * kMiB - below(kPage), 1 + below(3 * kPage)};
  if (kind < 6) return {below(16) * kPage, (1 + below(32)) * kPage};
  if (kind < 20) return {(1 + below(8)) * kPage - below(100), 100 + below(2 * kPage)};
  return {below(3 * kPage), 1 + below(200)};
}

Operation OperationSource::on_open_file(const std::string& text,
                                        const std::function<std::string(const File&)>& action) {
  const off_t slot = below(std::ssize(model_.open_files));
  if (!model_.open_files[slot]) return open_in(slot);
  return {fmt::format("slot {}: {}", slot, text),
          [=](Replica& replica) { return action(*replica.open_files[slot]); }};
}

Operation OperationSource::open_in(off_t slot) {
  std::vector<int> ways = {O_RDWR,           O_RDWR,           O_RDWR,
                           O_WRONLY,         O_RDONLY,         O_RDWR | O_CREAT,
                           O_RDWR | O_CREAT, O_RDWR | O_TRUNC, O_RDWR | O_CREAT | O_EXCL};
  if (repertoire_ != Repertoire::kBasic) {
    ways.insert(ways.end(), {O_RDWR | O_APPEND, O_WRONLY | O_CREAT | O_APPEND, O_RDWR | O_DIRECT,
                             O_RDWR | O_SYNC});
  }
  const int flags = ways[below(std::ssize(ways))];
  // Reusing the last path puts several nodes on one file.
  Place place = {below(std::ssize(model_.roots)), last_path_};
  if (below(2) == 0) place = (flags & O_CREAT) != 0 ? any_place() : existing_place();
  return {fmt::format("slot {}: open {} flags {:#o}", slot, place.text(), flags),
          [=](Replica& replica) {
            // A disk wants direct I/O aligned; FUSE does not. Only a regular file takes it.
            std::error_code missing;
            const bool direct = replica.on_fuse && fs::is_regular_file(place.in(replica), missing);
            const int usable = direct ? flags : flags & ~O_DIRECT;
            replica.open_files[slot].emplace(open_regular(place.in(replica), usable));
            return "done";
          }};
}

Operation OperationSource::close_file() {
  const off_t slot = below(std::ssize(model_.open_files));
  return {fmt::format("slot {}: close", slot), [=](Replica& replica) {
            close_slot(replica.open_files[slot]);
            return "done";
          }};
}

Operation OperationSource::write_bytes() {
  const Span span = any_span();
  const uint64_t seed = random_();
  return on_open_file("write " + span.text(), [=](const File& file) {
    file.write_at(span.offset, pattern(seed, span.size));
    return "done";
  });
}

Operation OperationSource::read_bytes() {
  const Span span = any_span();
  return on_open_file("read " + span.text(), [=](const File& file) {
    return digest(file.read_at(span.offset, span.size));
  });
}

Operation OperationSource::stat_open_file() {
  return on_open_file(
      "fstat", [](const File& file) { return describe(file.status(), Times::kSetOnPurpose); });
}

Operation OperationSource::truncate_open_file() {
  const off_t size = below(4) == 0 ? 0 : any_span().offset;
  return on_open_file(fmt::format("ftruncate {}", size),
                      [=](const File& file) { return done(ftruncate(file.fd(), size)); });
}

Operation OperationSource::sync_file() {
  return on_open_file("fsync", [](const File& file) { return done(fsync(file.fd())); });
}

Operation OperationSource::rewrite_file() {
  const Place place = any_place();
  const off_t size = any_span().size;
  const uint64_t seed = random_();
  return {
      fmt::format("rewrite {} with {} bytes", place.text(), size), [=](Replica& replica) {
        open_regular(place.in(replica), O_WRONLY | O_CREAT | O_TRUNC).write(pattern(seed, size));
        return "done";
      }};
}

Operation OperationSource::truncate_path() {
  const Place place = existing_place();
  const off_t size = any_span().offset;
  // Whether truncate() to the same size sets the time depends on the filesystem.
  if (std::error_code none; fs::file_size(place.in(model_), none) == uintmax_t(size)) return next();
  return {fmt::format("truncate {} to {}", place.text(), size),
          [=](Replica& replica) { return done(truncate(place.in(replica).c_str(), size)); }};
}

Operation OperationSource::make_directory() {
  const Place place = any_place();
  return {"mkdir " + place.text(),
          [=](Replica& replica) { return done(mkdir(place.in(replica).c_str(), 0777)); }};
}

Operation OperationSource::make_symlink() {
  const Path target = any_place().path;
  const Place place = any_place();
  return {fmt::format("symlink {} to {}", place.text(), target.string()), [=](Replica& replica) {
            return done(symlink(target.c_str(), place.in(replica).c_str()));
          }};
}

Operation OperationSource::remove_name() {
  const Place place = existing_place(std::nullopt);
  return {"remove " + place.text(),
          [=](Replica& replica) { return done(std::remove(place.in(replica).c_str())); }};
}

Operation OperationSource::rename_path() {
  const Place from = existing_place(std::nullopt);
  const Place to = {from.node, any_place().path};
  const unsigned flags = repertoire_ != Repertoire::kBasic && below(4) == 0 ? RENAME_NOREPLACE : 0;
  return {fmt::format("rename {} to {} flags {}", from.text(), to.text(), flags),
          [=](Replica& replica) {
            return done(renameat2(AT_FDCWD, from.in(replica).c_str(), AT_FDCWD,
                                  to.in(replica).c_str(), flags));
          }};
}

Operation OperationSource::list_directory() {
  Place place = any_place();
  place.path = place.path.parent_path();
  return {"list " + place.text(), [=](Replica& replica) {
            return fmt::to_string(fmt::join(list(place.in(replica)), " "));
          }};
}

Operation OperationSource::change_mode() {
  const Place place = existing_place(std::nullopt);
  const auto mode = static_cast<mode_t>(S_IRWXU | below(0100));
  return {fmt::format("chmod {} {:o}", place.text(), mode),
          [=](Replica& replica) { return done(chmod(place.in(replica).c_str(), mode)); }};
}

Operation OperationSource::make_hard_link() {
  const Place from = existing_place();
  const Place to = {from.node, any_place().path};
  return {fmt::format("link {} as {}", from.text(), to.text()), [=](Replica& replica) {
            return done(link(from.in(replica).c_str(), to.in(replica).c_str()));
          }};
}

Operation OperationSource::make_fifo() {
  const Place place = any_place();
  return {"mkfifo " + place.text(),
          [=](Replica& replica) { return done(mkfifo(place.in(replica).c_str(), 0666)); }};
}

Operation OperationSource::change_owner() {
  const Place place = existing_place(std::nullopt);
  const auto id = static_cast<uid_t>(2000 + below(3));
  return {fmt::format("chown {} {}", place.text(), id),
          [=](Replica& replica) { return done(lchown(place.in(replica).c_str(), id, id)); }};
}

Operation OperationSource::change_time() {
  const Place place = existing_place(std::nullopt);
  const timespec time = {below(kLongAgo.tv_sec), below(1'000'000'000)};
  return {"set mtime of " + place.text(), [=](Replica& replica) {
            set_mtime(place.in(replica), time);
            return "done";
          }};
}

Operation OperationSource::copy_range() {
  const Place from = existing_place();
  const Place to = {from.node, existing_place().path};
  const Span span = any_span();
  const off_t destination = any_span().offset;
  // A copy within one file may stop anywhere short of an overlap.
  if (std::error_code none; fs::equivalent(from.in(model_), to.in(model_), none)) return next();
  return {
      fmt::format("copy {} of {} to {} of {}", span.text(), from.text(), destination, to.text()),
      [=](Replica& replica) {
        const File source = open_regular(from.in(replica), O_RDONLY);
        const File target = open_regular(to.in(replica), O_WRONLY);
        const off_t end = span.offset + span.size;
        off_t in = span.offset;
        off_t out = destination;
        while (in < end &&
               checked(copy_file_range(source.fd(), &in, target.fd(), &out, end - in, 0), "copy") >
                   0) {
        }
        return touch(target) + std::to_string(out);
      }};
}

Operation OperationSource::read_sparsely() {
  return on_open_file("read around holes", [](const File& file) {
    // Where holes lie is the filesystem's choice; what the copy holds is not.
    const bool readable = (fcntl(file.fd(), F_GETFL) & O_ACCMODE) != O_WRONLY;
    return readable ? digest(file.read_skipping_holes()) : "write-only";
  });
}

Operation OperationSource::store_to_mapping() {
  const Place place = existing_place();
  const Span span = any_span();
  const std::string bytes = below(3) == 0 ? zeros(span.size) : pattern(random_(), span.size);
  const bool syncs = below(4) == 0;
  return {fmt::format("map {} and store {}", place.text(), span.text()), [=](Replica& replica) {
            const File file = open_regular(place.in(replica), O_RDWR);
            const off_t end = span.offset + span.size;
            if (file.status().st_size < end) file.truncate(end);
            std::string seen;
            {
              const Mapping mapping = Mapping::shared(file, end);
              seen = digest(mapping.bytes().substr(span.offset));
              mapping.store(span.offset, bytes);
              if (syncs) mapping.sync();
            }
            // Stores are promised only to later opens.
            for (auto& slot : replica.open_files) {
              if (slot && slot->status().st_ino == file.status().st_ino) close_slot(slot);
            }
            return touch(file) + seen;
          }};
}

Operation OperationSource::lock_range() {
  constexpr std::array<short, 4> kTypes = {F_RDLCK, F_WRLCK, F_WRLCK, F_UNLCK};
  const struct flock range = {
      .l_type = kTypes[below(kTypes.size())], .l_start = below(10), .l_len = below(10)};
  return on_open_file(
      fmt::format("lock {}+{} type {}", range.l_start, range.l_len, range.l_type),
      [=](const File& file) { return done(fcntl(file.fd(), F_OFD_SETLK, &range)); });
}

Operation OperationSource::lock_file() {
  const int kind = below(2) == 0 ? LOCK_SH : LOCK_EX;
  return on_open_file(fmt::format("flock {}", kind), [=](const File& file) {
    // Whether a failed conversion keeps the old lock is unspecified.
    done(flock(file.fd(), LOCK_UN));
    return done(flock(file.fd(), kind | LOCK_NB));
  });
}

Operation OperationSource::change_xattr() {
  const Place place = existing_place(std::nullopt);
  const std::string name = fmt::format("user.{}", below(2));
  if (below(3) == 0) {
    return {fmt::format("remove {} of {}", name, place.text()), [=](Replica& replica) {
              return done(removexattr(place.in(replica).c_str(), name.c_str()));
            }};
  }
  const off_t size = below(100);
  const std::string value = pattern(random_(), size);
  const int flags = std::array<int, 4>{0, 0, XATTR_CREATE, XATTR_REPLACE}[below(4)];
  return {fmt::format("set {} of {} flags {}", name, place.text(), flags), [=](Replica& replica) {
            return done(setxattr(place.in(replica).c_str(), name.c_str(), value.data(),
                                 value.size(), flags));
          }};
}

Operation OperationSource::change_acl() {
  const bool as_default = below(2) == 0;
  const Place place =
      existing_place(as_default ? fs::file_type::directory : fs::file_type::regular);
  const std::string acl = below(3) == 0
                              ? "u::rwx,g::rx,o::-"
                              : fmt::format("u::rwx,u:{}:rw,g::r,m::rwx,o::r", 2000 + below(3));
  return {
      fmt::format("set {} ACL of {} to {}", as_default ? "default" : "access", place.text(), acl),
      [=](Replica& replica) {
        (as_default ? set_default_acl : set_acl)(place.in(replica), acl);
        return "done";
      }};
}

Operation OperationSource::allocate() {
  constexpr int kPunch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
  const int mode = std::array{0, FALLOC_FL_KEEP_SIZE, kPunch, kPunch}[below(4)];
  const Span span = any_span();
  return on_open_file(fmt::format("fallocate {} mode {}", span.text(), mode),
                      [=](const File& file) {
                        done(fallocate(file.fd(), mode, span.offset, span.size));
                        return touch(file);
                      });
}

}  // namespace warren::testing
