#include "nfs_generation.h"

#include <fcntl.h>

#include <array>
#include <cstring>

namespace warren {
namespace {

// Zero if it lies beyond the end.
template <class Number>
Number number_at(Bytes bytes, size_t position) {
  Number number{};
  if (position + sizeof number <= bytes.size())
    std::memcpy(&number, &bytes[position], sizeof number);
  return number;
}

}  // namespace

// See fs/nfsd/nfsfh.h and include/linux/exportfs.h in Linux.
uint32_t generation_in(Bytes handle, uint64_t inode) {
  constexpr size_t kHeader = 4;
  constexpr std::array<size_t, 8> kFilesystemIdSizes{8, 4, 12, 8, 8, 8, 16, 24};
  const auto [version, authentication, filesystem_type, file_type] =
      number_at<std::array<uint8_t, kHeader>>(handle, 0);
  if (version != 1 || authentication != 0 || filesystem_type >= kFilesystemIdSizes.size()) return 0;
  const size_t id = kHeader + kFilesystemIdSizes.at(filesystem_type);
  switch (file_type) {
    case 0x01:  // ext4, and XFS with small inode numbers; without and with the parent.
    case 0x02:
      return number_at<uint32_t>(handle, id) == inode ? number_at<uint32_t>(handle, id + 4) : 0;
    case 0x81:  // XFS.
    case 0x82:
      return number_at<uint64_t>(handle, id) == inode ? number_at<uint32_t>(handle, id + 8) : 0;
    default:
      return 0;
  }
}

// See fs/nfs/export.c: the client's handle is the inode number, the type and the server's handle.
uint32_t nfs_generation(int dir, const char* path, uint64_t inode) {
  constexpr size_t kSizeAt = 12;
  constexpr size_t kServersAt = 14;
  alignas(file_handle) std::array<char, sizeof(file_handle) + MAX_HANDLE_SZ> buffer{};
  auto* handle = reinterpret_cast<file_handle*>(buffer.data());
  handle->handle_bytes = MAX_HANDLE_SZ;
  int mount = 0;
  if (::name_to_handle_at(dir, path, handle, &mount, AT_EMPTY_PATH) != 0) return 0;
  const Bytes clients = Bytes(buffer).subspan(sizeof(file_handle), handle->handle_bytes);
  const uint64_t number =
      uint64_t{number_at<uint32_t>(clients, 0)} << 32U | number_at<uint32_t>(clients, 4);
  const size_t size = number_at<uint16_t>(clients, kSizeAt);
  if (number != inode || kServersAt + size > clients.size()) return 0;
  return generation_in(clients.subspan(kServersAt, size), inode);
}

}  // namespace warren
