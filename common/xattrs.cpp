#include "warren/xattrs.h"

#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace warren {
namespace {

// An ACL in the kernel's xattr format.
class Acl {
 public:
  explicit Acl(std::string_view value)
      : entries_((std::max(value.size(), kHeader) - kHeader) / sizeof(Item)) {
    if (!entries_.empty()) std::memcpy(entries_.data(), &value[kHeader], entries_size());
  }

  // The mode alone says as much.
  bool is_plain() const { return entries_.size() <= 3; }

  mode_t permissions() const {
    mode_t bits = 0;
    for (const Item& entry : entries_) {
      if (const int shift = shift_of(entry); shift >= 0) bits |= le16toh(entry.e_perm) << shift;
    }
    return bits;
  }

  void set_permissions(mode_t mode) {
    for (Item& entry : entries_) {
      if (const int shift = shift_of(entry); shift >= 0) entry.e_perm = htole16(mode >> shift & 7U);
    }
  }

  // For all but the owner. The mode has the mask and the others' rights.
  bool allows(const pb::Attr& attr, uid_t uid, absl::FunctionRef<bool(gid_t)> is_member,
              unsigned mask) const {
    const bool within_mask = (attr.mode() >> 3U & mask) == mask;
    bool in_a_group = entries_.empty() && is_member(attr.gid());
    bool group_allows = in_a_group;
    for (const Item& entry : entries_) {
      const int tag = le16toh(entry.e_tag);
      const bool grants = (le16toh(entry.e_perm) & mask) == mask;
      if (tag == ACL_USER && le32toh(entry.e_id) == uid) return grants && within_mask;
      if ((tag == ACL_GROUP_OBJ && is_member(attr.gid())) ||
          (tag == ACL_GROUP && is_member(le32toh(entry.e_id)))) {
        in_a_group = true;
        group_allows = group_allows || grants;
      }
    }
    return in_a_group ? group_allows && within_mask : (attr.mode() & mask) == mask;
  }

  void translate(absl::FunctionRef<uint32_t(uint32_t, bool)> to) {
    for (Item& entry : entries_) {
      const int tag = le16toh(entry.e_tag);
      if (tag == ACL_USER || tag == ACL_GROUP)
        entry.e_id = htole32(to(le32toh(entry.e_id), tag == ACL_GROUP));
    }
  }

  std::string value() const {
    const posix_acl_xattr_header header{htole32(POSIX_ACL_XATTR_VERSION)};
    return std::string(reinterpret_cast<const char*>(&header), kHeader) +
           std::string(reinterpret_cast<const char*>(entries_.data()), entries_size());
  }

 private:
  using Item = posix_acl_xattr_entry;
  static constexpr size_t kHeader = sizeof(posix_acl_xattr_header);

  size_t entries_size() const { return entries_.size() * sizeof(Item); }

  // Where in the mode the entry shows, if it does. A mask takes the owning group's place.
  int shift_of(const Item& entry) const {
    const int tag = le16toh(entry.e_tag);
    if (tag == ACL_USER_OBJ) return 6;
    if (tag == (is_plain() ? ACL_GROUP_OBJ : ACL_MASK)) return 3;
    return tag == ACL_OTHER ? 0 : -1;
  }

  std::vector<Item> entries_;
};

void remove(pb::Xattrs& xattrs, std::string_view name) {
  auto& entries = *xattrs.mutable_entries();
  const auto found = std::find_if(entries.begin(), entries.end(),
                                  [&](const pb::Xattr& xattr) { return xattr.name() == name; });
  if (found != entries.end()) entries.erase(found);
}

void put(pb::Xattrs& xattrs, std::string_view name, const std::string& value) {
  remove(xattrs, name);
  pb::Xattr& xattr = *xattrs.add_entries();
  xattr.set_name(std::string(name));
  xattr.set_value(value);
}

}  // namespace

const std::string* find_xattr(const pb::Xattrs& xattrs, std::string_view name) {
  for (const pb::Xattr& xattr : xattrs.entries()) {
    if (xattr.name() == name) return &xattr.value();
  }
  return nullptr;
}

mode_t change_xattr(pb::Xattrs& xattrs, const pb::XattrChange& change, mode_t mode) {
  remove(xattrs, change.name());
  if (!change.has_value()) return mode;
  if (change.name() == kAccessAcl) {
    const Acl acl(change.value());
    mode = (mode & ~ACCESSPERMS) | acl.permissions();
    if (acl.is_plain()) return mode;
  }
  put(xattrs, change.name(), change.value());
  return mode;
}

void fit_acl_to_mode(pb::Xattrs& xattrs, mode_t mode) {
  const std::string* value = find_xattr(xattrs, kAccessAcl);
  if (value == nullptr) return;
  Acl acl(*value);
  acl.set_permissions(mode);
  put(xattrs, kAccessAcl, acl.value());
}

bool acl_allows(const pb::Attr& attr, const pb::Xattrs& xattrs, uid_t uid,
                absl::FunctionRef<bool(gid_t)> is_member, unsigned mask) {
  if (attr.uid() == uid) return (attr.mode() >> 6U & mask) == mask;
  const std::string* value = find_xattr(xattrs, kAccessAcl);
  return Acl(value != nullptr ? *value : std::string_view()).allows(attr, uid, is_member, mask);
}

std::string translate_acl(std::string_view value,
                          absl::FunctionRef<uint32_t(uint32_t id, bool is_group)> translate) {
  Acl acl(value);
  acl.translate(translate);
  return acl.value();
}

mode_t inherit_acls(const pb::Xattrs& parent, mode_t mode, mode_t umask, pb::Xattrs& child) {
  if (S_ISLNK(mode)) return mode;
  const std::string* inherited = find_xattr(parent, kDefaultAcl);
  if (inherited == nullptr) return mode & ~(umask & ACCESSPERMS);
  if (S_ISDIR(mode)) put(child, kDefaultAcl, *inherited);
  Acl acl(*inherited);
  mode &= ~ACCESSPERMS | acl.permissions();
  acl.set_permissions(mode);
  if (!acl.is_plain()) put(child, kAccessAcl, acl.value());
  return mode;
}

}  // namespace warren
