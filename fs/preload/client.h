#pragma once

#include <optional>

#include "warren/units.h"

// Reads and writes past the kernel. Each thread keeps its own permits and mappings, so there is no
// lock for a fork or a signal to catch. These functions neither allocate nor change errno, and a
// call from a signal handler that has interrupted one of them takes nothing.
namespace warren::preload {

// Whether calls on the descriptor are worth trying. Now and then this asks the node.
bool may_write(int fd, Size size);
bool may_read(int fd, Size size);

// These return how much of the start they have done. The rest is for the kernel.
Size write(int fd, Offset offset, Bytes data);
Size read(int fd, Offset offset, MutableBytes buffer);
// Whether `read` could do all of the range just now.
bool has(int fd, Range range);

// Reserving a range and then filling it takes several calls, all of which must reach one file. So
// between these two, nothing is put in the descriptor's place. False if it is too late for that.
bool hold(int fd);
void let_go(int fd);
// Around a call that puts another file in the descriptor's place.
void begin_replacing(int fd);
void end_replacing(int fd);

// The library is at work on this thread, or a signal has interrupted it.
bool is_inside();
// Call before a descriptor's number can come to mean another file.
void forget(int fd);
void forget_all();
// Ends all permits for the descriptor's file, and tells the kernel its size.
void hand_back(int fd, bool for_mapping);

}  // namespace warren::preload
