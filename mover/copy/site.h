#pragma once

#include "lease.h"
#include "metadata.h"
#include "name_cache.h"
#include "nameless_file.h"
#include "plan.h"
#include "volumes.h"

namespace warren::copying {

// Over a network the calls mostly wait. Between local disks they mostly compute.
bool copies_locally(const Plan& plan);

// What the threads of one worker share.
struct Context {
  Context(const Plan& its_plan, Instant lease_end)
      : plan(its_plan),
        is_local(copies_locally(plan)),
        rules(plan.options),
        volumes(plan.roots[0].source),
        lease(lease_end) {}

  const Plan& plan;
  const bool is_local;
  const MetadataRules rules;
  Volumes volumes;
  NameCache names;
  Lease lease;
  NamelessFile::Budget nameless;
};

// One task's directory on both sides, opened on demand, and the task's outcome. Calls block.
class Site {
 public:
  Site(Context& context, const msg::Task& task, msg::Outcome& outcome)
      : context_(context), task_(task), outcome_(outcome) {}

  Context& context() const { return context_; }
  const Plan& plan() const { return context_.plan; }
  const CopyOptions& options() const { return context_.plan.options; }
  const msg::Task& task() const { return task_; }
  const Root& root() const { return plan().roots.at(task_.directory().root()); }
  msg::Outcome& outcome() const { return outcome_; }

  Fd open_directory(const Path& top, std::string_view path, bool follow) const {
    return context_.names.open_directory(top, path, follow);
  }
  const Fd& source();
  const Fd& target();
  void use_as_target(Fd directory) { target_ = std::move(directory); }
  // The directory that holds the task's, on the target's side, and its name there.
  std::pair<Fd, std::string> find_in_parent() const;
  const Status& target_status();
  Volume& volume();
  bool target_gives_acls();
  // Closed if --link-dest has no such directory.
  const Fd& link_dest();

  std::string target_name(std::string_view name) const {
    return plan().target_name(task_.directory(), name);
  }
  Status source_status(const char* name);
  Fd open_source(const char* name);
  // Waits until this worker may change the target.
  void await_lease() const { context_.lease.await(); }

  // Runs the work for one name, or for the directory if that is empty, and records its Failure.
  template <class Action>
  bool guard(std::string_view name, const Action& action) {
    const Result<void> result = attempt(action);
    if (!result) record(name, result.error());
    return static_cast<bool>(result);
  }
  void record(std::string_view name, const Error& error);
  // Records what MetadataRules::apply could not keep.
  void record_attributes(std::string_view name, const Result<void>& result);
  void note_change(std::string_view verb, std::string_view name);

 private:
  Context& context_;
  const msg::Task& task_;
  msg::Outcome& outcome_;
  Fd source_;
  Fd target_;
  std::optional<Fd> link_dest_;
  std::optional<Status> target_status_;
  Volume* volume_ = nullptr;
  std::optional<bool> target_gives_acls_;
};

}  // namespace warren::copying
