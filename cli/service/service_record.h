#pragma once

#include <optional>

#include "cli/process/account.h"
#include "systemd_unit.h"

namespace warren {

// /run/warren/NAME: what `warren service` keeps of a job on this host. The directory is root's, so
// the user can replace nothing in it.
class ServiceRecord {
 public:
  // What is needed to end the job, and to judge how it ended.
  struct Facts {
    Account user;
    Path global;
    std::string job;
    Path stage;
    std::string node;
  };

  explicit ServiceRecord(const std::string& name);
  static size_t count_failed();

  Path mount() const { return directory_ / "mount"; }
  // The site's configuration as it was at the start, with this job's options.
  Path config() const { return directory_ / "job.toml"; }
  // Why the job has no mount.
  Path refusal() const { return directory_ / "refused"; }
  // Why it has not drained.
  Path failure() const { return directory_ / "failed"; }
  Path script() const { return directory_ / "script"; }
  Path scratch_log() const { return directory_ / "scratch.log"; }

  bool exists() const { return std::filesystem::exists(directory_); }
  // Nothing if the job was refused before anything was started.
  std::optional<Facts> facts() const;

  void create(const Account& user) const;
  // Root's to change, and the job's group's to read.
  void write(const Path& file, std::string_view text) const;
  // Takes what the scratch's unit has printed since the last call.
  std::string scratch_words(const Error& otherwise) const;
  void remove() const;

  SystemdUnit coordinator;
  SystemdUnit node;
  SystemdUnit scratch;

 private:
  Path directory_;
};

}  // namespace warren
