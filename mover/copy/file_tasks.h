#pragma once

#include "site.h"

namespace warren::copying {

// Files that are whole under hidden names, or none. They get their own once `volume` has been
// synced.
struct Drafts {
  struct Draft {
    const msg::Entry* entry;
    std::string name;
    bool borrowed = false;
    std::unique_ptr<NamelessFile> nameless;  // Then `name` is empty.
  };

  bool empty() const { return files.empty() && directory.empty(); }

  std::vector<Draft> files;
  std::string directory;  // If the files have their own names already, in this hidden directory.
  std::vector<uint64_t> receipts;
  Volume* volume = nullptr;
};

// The tasks that make files, by their kinds in copy.proto. All block, and throw Failure.
void copy_entries(Site& site, Drafts& drafts);
void create_large_draft(Site& site);
void compare_span(Site& site);
void seal_large_draft(Site& site, Drafts& drafts);

// The source and the draft of a large file, if they are still the ones that its copy began with.
Fd open_large_source(Site& site);
Fd open_large_draft(Site& site, int flags);

// Gives the drafts their names, or removes them if they could not be synced.
void publish(Site& site, Drafts& drafts, const Result<void>& synced);

}  // namespace warren::copying
