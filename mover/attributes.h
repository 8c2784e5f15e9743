#pragma once

#include "warren/global_dir.h"

namespace warren {

// Giving files on global their attributes. None follows a symlink. All block, and throw Failure.

// Makes a directory, symlink or special file, or an empty regular one. False if the name is taken.
bool make_file(const Path& path, const pb::Attr& attr, const std::string& link_target);

void change_attributes(const Path& path, const pb::AttrChange& change);
void change_xattr_on(const Path& path, const pb::XattrChange& change);

// Brings a file that has the attributes `now` to those `wanted`, with no more calls than needed.
void match_attributes(const Path& path, const pb::Attr& now, const pb::Attr& wanted,
                      const pb::Xattrs& xattrs);

}  // namespace warren
