#include "account.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <map>

#include "warren/result.h"
#include "warren/text.h"

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread.
namespace warren {

Account Account::find(const std::string& user) {
  const auto uid = parse_number(user);
  const passwd* entry = uid ? ::getpwuid(*uid) : ::getpwnam(user.c_str());
  if (entry == nullptr) fail(ENOENT, "this host has no user " + quote(user) + "; check --user");
  return {entry->pw_name, entry->pw_uid, entry->pw_gid};
}

void Account::become() const {
  if (uid == ::geteuid()) return;
  const std::string context = "cannot become the user " + quote(name);
  check(::initgroups(name.c_str(), gid), context);
  check(::setresgid(gid, gid, gid), context);
  check(::setresuid(uid, uid, uid), context);
  // The user can read the environment of every program that is started from here on.
  std::map<std::string, std::string> kept{{"PATH", "/usr/local/bin:/usr/bin:/bin"}};
  for (const char* variable : {"PATH", "TMPDIR"}) {
    if (const char* value = std::getenv(variable)) kept[variable] = value;
  }
  ::clearenv();
  for (const auto& [variable, value] : kept) ::setenv(variable.c_str(), value.c_str(), 1);
}

}  // namespace warren
// NOLINTEND(concurrency-mt-unsafe)
