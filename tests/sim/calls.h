#pragma once

#include "model.h"
#include "node_host.h"

namespace warren::sim {

// An open file description. It dies with its node's process.
struct Descriptor {
  NodeHost* node = nullptr;
  NodeHost::Incarnation incarnation = 0;
  HandleId handle{};
  FileId id{};

  explicit operator bool() const {
    return node != nullptr && node->incarnation() == incarnation && node->is_mounted();
  }
};

struct OpenMode {
  bool read = false;
  bool write = false;
  bool append = false;
  bool truncate = false;
  bool exclusive = false;
};

// What the callbacks in fs/fuse_*.cpp do with a node. These know nothing of the model.
namespace calls {

Co<Result<pb::Reply>> ask(NodeHost& node, const pb::Request& request);
// Through a descriptor.
Co<Result<pb::Reply>> ask(const Descriptor& file, const pb::Request& request);
// `request` is an open, or a make.
Co<Result<Descriptor>> open(NodeHost& node, pb::Request& request, OpenMode mode);
Co<Result<void>> write(const Descriptor& file, Offset offset, Bytes data, bool append);
Co<Result<std::string>> read(const Descriptor& file, Range range);
Co<Result<void>> sync(NodeHost& node, FileId file);
Co<Result<void>> flush(const Descriptor& file);
Co<Result<void>> release(const Descriptor& file);

}  // namespace calls

// Throws a Violation unless the call succeeded, or a fault explains its failure.
void expect_excused(const World& world, std::string_view call, const Error& error);

template <class T>
bool succeeded(const World& world, std::string_view call, const Result<T>& result) {
  if (!result) expect_excused(world, call, result.error());
  return static_cast<bool>(result);
}

}  // namespace warren::sim
