#pragma once

#include <vector>

#include "cli/process/account.h"
#include "warren/posix.h"

namespace warren {

// For a message that a user's process has written, and that root is to log.
std::string printable(std::string words);

// An instance of one of warren's template units, driven through systemctl.
class SystemdUnit {
 public:
  SystemdUnit(std::string_view kind, const std::string& instance);

  const std::string& name() const { return name_; }

  // Says who it runs as, and which filesystems must outlast it. A reboot forgets this.
  void define(const Account& user, const std::vector<Path>& needs) const;
  void undefine() const;
  bool is_defined() const { return exists(drop_in()); }

  // These wait, and throw the unit's last words if it has failed.
  void start() const;
  void stop() const;
  void signal(std::string_view name) const;

  std::string property(std::string_view name) const;
  bool has_ended() const;

 private:
  Path drop_in() const;
  void throw_if_failed() const;

  std::string name_;
};

}  // namespace warren
