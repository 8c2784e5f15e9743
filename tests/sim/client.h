#pragma once

#include "calls.h"
#include "global_check.h"

namespace warren::sim {

// A descriptor of a file that the model knows.
struct Stream {
  Descriptor descriptor;
  File* file = nullptr;
  OpenMode mode;
  std::vector<Change*> changes;
  Tick last_change = 0;
  bool created = false;
};

// System calls. Each is noted in the model, and its outcome is checked against it. One that a
// fault makes fail has no outcome.
class Client {
 public:
  Client(World& world, Model& model, GlobalCheck& global)
      : world_(world), model_(model), global_(global) {}

  // client_names.cpp. The names that a call changes must not be busy.
  Co<File*> look_up(NodeHost& node, Name& name);
  Co<> list(NodeHost& node, File& dir);
  // The nodes race to create it. With no `bits`, it gets a mode that tells it from others.
  Co<std::vector<Stream>> create(const std::vector<NodeHost*>& nodes, Name& name, OpenMode mode,
                                 mode_t bits = 0);
  Co<> make_directory(NodeHost& node, Name& name);
  Co<> link(NodeHost& node, File& file, Name& name);
  Co<> remove(NodeHost& node, Name& name);
  Co<> rename(NodeHost& node, Name& from, Name& to);

  // client_data.cpp.
  Co<Stream> open(NodeHost& node, File& file, OpenMode mode);
  // With O_TRUNC, for a file that nobody else writes or links. It must change in one step.
  Co<Stream> rewrite(NodeHost& node, File& file);
  Co<> write(Stream& stream, Range range);
  Co<std::optional<std::string>> read(const Stream& stream, Range range);
  Co<> truncate(Stream& stream, Offset size);
  Co<> truncate(NodeHost& node, File& file, Offset size);
  Co<> allocate(Stream& stream, Range range, bool punch);
  Co<> stat(NodeHost& node, File& file);
  Co<> chmod(NodeHost& node, File& file);
  Co<> sync(NodeHost& node, File& file);
  // Closes a duplicate of the descriptor.
  Co<> flush(Stream& stream);
  Co<> close(Stream& stream);
  Co<Result<pb::Reply>> drain(NodeHost& node);

 private:
  struct Rebinding {
    Name* name;
    File* file;
  };

  Tick begin(const NodeHost& node, std::string_view call, const File& file, Range range = {});
  template <class T>
  bool succeeded_on(const File& file, std::string_view call, const Result<T>& result) const {
    const int errnum = result ? 0 : result.error().errnum;
    if (file.may_be_gone && (errnum == ESTALE || errnum == ENOENT)) return false;
    return succeeded(world_, call, result);
  }

  Co<Result<pb::Reply>> ask_for(NodeHost& node, const Name& name);
  Co<> create_on(NodeHost& node, Name& name, OpenMode mode, std::vector<Stream>& streams);
  void begin_rebinding(const std::vector<Rebinding>& changes);
  Co<> end_rebinding(const std::vector<NodeHost*>& nodes, const std::vector<Rebinding>& changes,
                     bool certain);
  Co<> rebind(NodeHost& node, const pb::Request& request, const std::vector<Rebinding>& changes);

  Co<Change*> begin_change(NodeHost& node, File& file, Change::Kind kind, Range range);
  Co<> end_change(NodeHost& node, File& file, Change& change, bool has_succeeded, Stream* stream);
  Co<> change_through(Stream& stream, const pb::Request& request, Change::Kind kind, Range range);

  World& world_;
  Model& model_;
  GlobalCheck& global_;
};

}  // namespace warren::sim
