#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <initializer_list>
#include <optional>

#include "warren/posix.h"

namespace warren::copying {

// Looking at files and directories. All of these block, and throw Failure.

using Status = struct statx;

// Asks the server of a network filesystem, whose client may have an old answer. Nothing if there
// is no such file.
std::optional<Status> look_up(int directory, const char* name, bool follow = false);
Status fresh_status(const Fd& file);
Status cached_status(const Fd& file);
// Of a file that has just been opened. NFS has asked its server then, but Lustre has not.
Status status_at_open(const Fd& file);

inline mode_t type_of(const Status& status) { return status.stx_mode & S_IFMT; }
inline timespec time_of(statx_timestamp time) { return {time.tv_sec, time.tv_nsec}; }
uint64_t device_of(const Status& status);
bool same_inode(const Status& a, const Status& b);

uint64_t digest(std::initializer_list<uint64_t> numbers);
// Changes with the file's contents, and is the same on every host.
uint64_t version_of(const Status& status);

// Tries again after a miss, in case this host has not yet seen what another one made.
Fd open_at(const Fd& directory, const char* name, int flags, std::string_view context,
           mode_t mode = 0);

// The names in a directory, as names.h packs them, by inode number: disks keep them in that order.
std::string read_directory(const Fd& directory);
std::string read_link(const Fd& directory, const char* name);

}  // namespace warren::copying
