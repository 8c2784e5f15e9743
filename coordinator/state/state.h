#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <sys/stat.h>

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "journal.pb.h"
#include "warren/extent_map.h"
#include "warren/lookup.h"
#include "warren/protocol.h"

namespace warren {

// A name in a directory.
struct Place {
  FileId dir{};
  std::string name;
  std::string alias;  // The name used on global instead, after a conflict.

  static Place of(const pb::Name& name) { return {FileId{name.dir()}, name.name(), {}}; }
  const std::string& on_global() const { return alias.empty() ? name : alias; }
  bool is(const pb::Name& other) const { return raw(dir) == other.dir() && name == other.name(); }
};

// What the job knows of a name. With no file it hides whatever global still has there.
struct Entry {
  FileId file{};
  uint32_t pending_steps = 0;
};
using Entries = absl::btree_map<std::string, Entry>;

struct Inode {
  pb::Attr attr;                         // As the job sees it.
  std::optional<pb::Identity> identity;  // Of the file on global, once there is one.
  Place name;                            // Its latest name in the job's view.
  std::vector<Place> places;             // Its known names on global, where the log has got to.
  std::string target;
  std::unique_ptr<pb::Xattrs> xattrs;  // Null until they are needed.
  std::unique_ptr<Entries> entries;    // Of a directory.
  BodyId body{};                       // That writes go to.
  Stamp mtime_set_at;
  uint32_t pending_steps = 0;  // That concern it or, for a directory, a name in it.
  uint8_t access = 0;          // What global lets the job's user do: R_OK, W_OK and X_OK.
  bool touched = false;        // By the job. Such an inode is remembered while it exists.
  bool parked = false;         // It has lost its name on global, and waits in the job directory.
  bool incomplete = false;     // Bytes are missing, so it must never pass for the real thing.
  bool held = false;           // Removed, but an open may be on its way.

  // The inode numbers that the job gives out have this bit.
  static constexpr uint64_t kOwnNumbers = uint64_t{1} << 62U;

  static uint64_t number_for(FileId made) { return kOwnNumbers | raw(made); }
  bool is_made_by_job() const { return (attr.ino() & kOwnNumbers) != 0; }
  bool is_directory() const { return S_ISDIR(attr.mode()); }
  bool is_regular() const { return S_ISREG(attr.mode()); }
  // Neither global nor the log has heard of it yet.
  bool is_unborn() const { return !identity && pending_steps == 0; }
};

// The changes to a body between two cuts. Layers drain one after the other, so that nothing is
// merged across a step of the log.
struct Layer {
  std::optional<Offset> cap;  // Global is truncated to this before the extents are written.
  Stamp capped_at;
  ExtentMap extents;
  Offset size;           // Of the file, with this layer applied.
  bool resized = false;  // The size does not follow from the extents.
  Stamp since;           // The first change, if there has been one.
  Stamp until;           // Writes stamped up to here still belong to it, though it has been cut.
  StepId commit{};

  bool is_changed() const { return since != Stamp{}; }
  bool is_drained() const { return extents.empty() && !cap; }
};

// A file on global, and the changes still to be written to it. A new or rewritten file gets a new
// body, which is hidden in the job directory until its first commit is published.
struct Body {
  FileId file{};
  bool hidden = false;
  bool displaced = false;   // Some bytes were lost, or an outsider took the rest of the file away.
  bool over_empty = false;  // The job never asked to discard what the file on global holds.
  std::optional<pb::Identity> identity;
  std::list<Layer> layers;  // Oldest first. In a file's current body, the last takes new writes.
  std::set<StepId> commits;

  // With none, a step later than all.
  StepId first_commit() const { return commits.empty() ? StepId{UINT64_MAX} : *commits.begin(); }
};

struct Openers {
  struct Handles {
    uint32_t all = 0;
    uint32_t writing = 0;
    uint32_t appending = 0;
    uint32_t bypassing = 0;
  };
  absl::btree_map<NodeId, Handles> nodes;
  size_t writing_nodes = 0;
  size_t bypassing = 0;  // Nodes whose reads go straight to global.

  bool writes(NodeId node) const {
    const auto found = nodes.find(node);
    return found != nodes.end() && found->second.writing > 0;
  }
  bool has_writer_besides(NodeId node) const { return writing_nodes > (writes(node) ? 1 : 0); }
};

struct Member {
  pb::Profile profile;
  pb::Presence presence = pb::PRESENT;
  NodeId partner{};
  NodeId former_partner{};  // Its copy counts until the partner's is whole.
  Stamp reported_through;
  SegmentId last_segment{};
  Size drained;
  Size backlog;
  absl::btree_map<int64_t, Size> backlog_by_second;    // Of the job clock, when it was written.
  uint64_t contested_pages = 0;                        // That it has merged.
  absl::flat_hash_map<SegmentId, Size> live_segments;  // The bytes that extents still refer to.
  absl::btree_map<HandleId, pb::Handle> handles;
  absl::btree_map<RequestId, std::string> answers;
};

// What events have changed since the drain last looked.
struct Changes {
  struct Arrival {
    BodyId body;
    NodeId node;
    Offset chunk;
    friend bool operator==(const Arrival&, const Arrival&) = default;
  };
  std::vector<Arrival> arrivals;  // In a first layer.
  std::vector<BodyId> to_review;
  std::vector<BodyId> to_rescan;  // Their first layer gained extents wholesale.
  std::vector<std::pair<NodeId, SegmentId>> emptied_segments;
  std::vector<BodyId> dropped_hidden;
};

// For what an event or a snapshot takes for granted. A journal may have good checksums and no
// sense.
inline void require_sense(bool holds) {
  if (!holds) fail(EBADMSG, "its records contradict each other");
}

// Everything about a job that must outlive its coordinator. It changes only by `apply`, which is
// deterministic and does no I/O, so replaying the journal rebuilds it. The caller has validated
// each event.
class State {
 public:
  using Log = std::map<StepId, pb::Step>;
  using ReservedNames = absl::btree_map<std::pair<FileId, std::string>, FileId>;

  void apply(const pb::Event& event);
  void save(absl::FunctionRef<void(pb::Saved&&)> emit) const;
  void load(const pb::Saved& part);
  Changes take_changes() { return std::exchange(changes_, {}); }

  // Writes stamped up to here may still join a layer that has been cut.
  Stamp latest_cut() const { return latest_cut_; }
  uint64_t epoch() const { return job_.epoch(); }
  const pb::SavedJob& job() const { return job_; }
  // For a new file or body. It includes the epoch, so a lost journal tail cannot repeat it.
  uint64_t next_id() const { return job_.last_id() + 1; }
  // No earlier coordinator has known of the body.
  bool is_new(BodyId body) const { return raw(body) >> kIdBitsPerEpoch == epoch(); }
  const std::map<NodeId, Member>& members() const { return members_; }
  const Member& member(NodeId node) const { return members_.at(node); }
  bool is_present(NodeId node) const;
  // The present node that can supply `node`'s staged bytes, if any.
  NodeId holder(NodeId node) const;

  const Log& log() const { return log_; }
  StepId last_step() const { return StepId{job_.last_step()}; }
  bool has_published(StepId step) const { return log_.empty() || log_.begin()->first > step; }
  // The file's commits that are not firm yet, oldest first.
  std::vector<StepId> loose_commits(FileId file) const;

  const Inode* find(FileId file) const;
  const Inode& inode(FileId file) const;  // Throws ESTALE.
  const Entry* entry(const pb::Name& name) const;
  FileId file_at(const pb::Name& name) const;
  const absl::btree_map<FileId, pb::Reservation>& reservations() const { return reservations_; }
  const ReservedNames& reserved_names() const { return reserved_names_; }
  // The file that the name is reserved for, if any.
  FileId reserved_at(const pb::Name& name) const;
  bool is_reserved_by(FileId file, NodeId node) const;
  std::vector<FileId> reserved_by(NodeId node) const;
  FileId file_with(const pb::Identity& identity) const;
  // Global has all there is to know about it, so changes made from outside may show through.
  bool is_at_rest(const Inode& inode) const;
  static bool would_learn(const Inode& inode, const pb::Attr& found, uint32_t access);
  // The path that the job knows the file by, for messages.
  std::string display_path(FileId file) const;

  const Body* find(BodyId body) const;
  const absl::node_hash_map<BodyId, Body>& bodies() const { return bodies_; }
  bool has_uncommitted_changes(const Inode& inode) const;
  const Openers& openers(FileId file) const;
  const absl::node_hash_map<FileId, Openers>& open_files() const { return openers_; }
  bool is_in_use(FileId file) const { return openers_.contains(file) || inode(file).held; }
  const std::vector<pb::Lock>& locks(FileId file) const;
  std::vector<FileId> held_files() const;

 private:
  static constexpr unsigned kIdBitsPerEpoch = 40;
  static constexpr int kMostNotes = 1000;  // Of conflicts, and of losses.

  // state.cpp: members, handles and locks.
  void on(const pb::Started& event);
  void on(const pb::Joined& event);
  void on(const pb::Partnered& event);
  void on(const pb::Answered& event);
  void on(const pb::Locked& event);
  void on_opened(const pb::Handle& handle);
  void on_released(const pb::Handle& handle);
  void count_handle(const pb::Handle& handle);

  // state_names.cpp: the overlay namespace.
  void on(const pb::Learned& event);
  void on_made(const pb::Made& event, Stamp made_at);
  void on(const pb::Reservation& event);
  void on(const pb::Claim& event);
  void on(const pb::Linked& event);
  void on(const pb::Removed& event);
  void on(const pb::Renamed& event);
  void on(const pb::AttrSet& event);
  void on(const pb::XattrSet& event);
  Inode& add_inode(FileId file, const pb::Attr& attr);
  Entries& entries_of(FileId dir);
  void set_entry(const pb::Name& name, FileId file);
  void forget_entry(const pb::Name& name);
  void note_entry_change(const pb::Name& name, const Inode& child, int links);
  void drop_link(Inode& inode, bool hold);
  static void touch(Inode& inode, Stamp stamp);
  void set_identity(FileId file, const pb::Identity& identity);
  void unindex(FileId file);
  void on_directory_retimed(FileId dir);
  void unpark(FileId file);
  void reap(FileId file);

  // state_data.cpp: bodies, layers and extents.
  void on(const pb::Reported& event);
  void on(const pb::Resized& event);
  void on(const pb::Punched& event);
  void on(const pb::Drained& event);
  void on_layer_finished(BodyId id);
  void on_displaced(BodyId id);
  void on(const pb::Abandoned& event);
  Body& body_of(FileId file);
  void start_hidden_body(FileId file, BodyId id);
  void add_extent(Inode& inode, Body& body, const Extent& extent);
  void note_write(Inode& inode, Stamp stamp);
  void cut(Body& body, bool contended);
  void merge_with_next(BodyId id, std::list<Layer>::iterator layer);
  void drop_uncommitted_layers(BodyId id);
  void drop_body(BodyId id);
  void retain(const Extent& extent);
  void release(const Extent& extent);

  // state_log.cpp: the steps that are still to be published.
  void on(const pb::Committed& event);
  void on(const pb::Published& event);
  void on_step_firmed(StepId id);
  void on_step_retracted(StepId id);
  pb::Step new_step(FileId file) const;
  StepId append(pb::Step step);
  void count_step(const pb::Step& step, int delta);
  void remove_step(StepId id);
  void publish_commit(const pb::Step& step, const pb::Published& event);
  void lose_place(FileId file, const pb::Name& name, bool parked);

  // Of the event being applied.
  Stamp stamp_;
  Stamp time_;

  pb::SavedJob job_;
  std::map<NodeId, Member> members_;
  absl::node_hash_map<FileId, Inode> inodes_;
  absl::node_hash_map<BodyId, Body> bodies_;
  Log log_;
  absl::flat_hash_map<FileId, std::vector<pb::Lock>> locks_;
  absl::btree_map<FileId, pb::Reservation> reservations_;

  // Derived from the above.
  ReservedNames reserved_names_;
  absl::node_hash_map<FileId, Openers> openers_;
  absl::flat_hash_map<uint64_t, FileId> by_inode_number_;
  absl::flat_hash_map<FileId, std::vector<StepId>> loose_commits_;
  Stamp latest_cut_;
  BodyId loading_{};
  Changes changes_;
};

}  // namespace warren
