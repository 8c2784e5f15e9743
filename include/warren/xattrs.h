#pragma once

#include <absl/functional/function_ref.h>
#include <sys/types.h>

#include <string>
#include <string_view>

#include "types.pb.h"

namespace warren {

// Extended attributes, and the POSIX ACLs among them, which the kernel leaves to a FUSE server
// to keep in step with the mode. See acl(5).

constexpr std::string_view kAccessAcl = "system.posix_acl_access";
constexpr std::string_view kDefaultAcl = "system.posix_acl_default";

const std::string* find_xattr(const pb::Xattrs& xattrs, std::string_view name);

// Returns the file's mode afterwards.
mode_t change_xattr(pb::Xattrs& xattrs, const pb::XattrChange& change, mode_t mode);

// What chmod does to the access ACL.
void fit_acl_to_mode(pb::Xattrs& xattrs, mode_t mode);

// Gives a new file the ACLs it inherits from its directory, and returns its mode.
mode_t inherit_acls(const pb::Xattrs& parent, mode_t mode, mode_t umask, pb::Xattrs& child);

// Whether the file's mode and ACL give a user who is not root all of `mask`, of R_OK, W_OK and
// X_OK.
bool acl_allows(const pb::Attr& attr, const pb::Xattrs& xattrs, uid_t uid,
                absl::FunctionRef<bool(gid_t)> is_member, unsigned mask);

// The ACL with other ids for its named users and groups.
std::string translate_acl(std::string_view value,
                          absl::FunctionRef<uint32_t(uint32_t id, bool is_group)> translate);

}  // namespace warren
