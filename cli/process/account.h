#pragma once

#include <sys/types.h>

#include <string>

namespace warren {

// A user of this host.
struct Account {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;

  // By name or by number. Throws if there is none.
  static Account find(const std::string& user);
  // For good, with the user's groups, and without root's environment. Only root can become another.
  void become() const;
};

}  // namespace warren
