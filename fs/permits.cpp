#include "permits.h"

#include <spdlog/spdlog.h>

#include <numeric>

namespace warren {
namespace {

using Purpose = preload::Attach::Purpose;

preload::SegmentName name_of(const Segment& segment) { return {segment.number(), segment.id()}; }

// Adds the extent to the answer, unless that is full.
bool add_piece(preload::Locate& answer, const Extent& extent, const Segment& segment) {
  const Size position = position_of(extent.address);
  if (answer.count > 0) {
    preload::Locate::Piece& last = answer.pieces.at(answer.count - 1);
    if (last.range.end == extent.range.begin && last.segment.id == segment.id() &&
        last.position + last.range.length() == position) {
      last.range.end = extent.range.end;
      return true;
    }
  }
  if (answer.count == answer.pieces.size()) return false;
  answer.pieces.at(answer.count++) = {extent.range, name_of(segment), position};
  return true;
}

}  // namespace

Permits::Permits(Node& node, Stage& stage, KernelCaches& kernel)
    : node_(node), stage_(stage), kernel_(kernel) {}

Permits::~Permits() {
  close();
  if (board_ != nullptr) ::pthread_mutex_unlock(&board_->life);
}

preload::Board& Permits::board() {
  if (board_ != nullptr) return *board_;
  // Programs may still have an earlier process's board mapped.
  const Path path = stage_.dir() / preload::kBoardFile;
  ::unlink(path.c_str());
  board_file_ = create_mapped_file(path, Size{sizeof(preload::Board)});
  board_ = new (board_file_.get_address()) preload::Board{.id = random_number()};
  pthread_mutexattr_t robust;
  ::pthread_mutexattr_init(&robust);
  ::pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
  ::pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
  ::pthread_mutex_init(&board_->life, &robust);
  ::pthread_mutex_lock(&board_->life);
  board_id_ = board_->id;
  unused_.resize(board_->permits.size());
  std::iota(unused_.rbegin(), unused_.rend(), 0);
  node_.writer().lanes().start(*board_, [this] { on_damage(); });
  return *board_;
}

void Permits::attach(HandleId id, preload::Attach question, const Callback<preload::Attach>& done) {
  const OpenFilePtr file = node_.files().find(id)->file;
  const Task answer = [=, this] { done(attempt([&] { return grant(id, question); })); };
  if (question.purpose == Purpose::map) on_paged_in(*file);
  if (question.purpose == Purpose::none) revoke(*file);
  if (question.purpose != Purpose::write || file->paged_in ||
      !std::exchange(file->written_through_cache, false)) {
    return answer();
  }
  kernel_.forget_pages(file->id, answer);
}

preload::Attach Permits::grant(HandleId id, preload::Attach question) {
  Handle* handle = node_.files().find(id);
  require(handle != nullptr && !closed_, EPERM);
  OpenFile& file = *handle->file;
  const bool writes = question.purpose == Purpose::write;
  require(writes || question.purpose == Purpose::read, EPERM);
  // Pages in the kernel would miss a write, and a read would miss what was stored to them.
  require(!file.paged_in || (!writes && !file.may_be_mapped_for_writing), EPERM);
  // The kernel has to know the size for appenders.
  require(!writes || (handle->write && file.appenders == 0 && !file.written_through_cache &&
                      !file.write_through && node_.writer().allows_lanes({})),
          EPERM);
  const std::string& stage = stage_.dir().native();
  require(stage.size() < question.stage.size(), ENAMETOOLONG);
  auto& shared = board().permits;
  if (!file.permit) {
    require(!unused_.empty(), ENFILE);
    file.permit = {&shared.at(unused_.back()), ++last_key_};
    file.permit->shared->key = last_key_;
    unused_.pop_back();
    permitted_.insert(file.id);
  }
  if (writes) {
    file.permit->writes = true;
    file.permit->unprivileged = file.permit->unprivileged || question.unprivileged != 0;
    node_.writer().note_dirty(*handle);
    if (std::exchange(file.kernel_keeps_attrs, false)) kernel_.forget_attrs(file.id);
  }
  preload::Attach answer{.now = std::chrono::steady_clock::now(),
                         .board = board_id_,
                         .file = file.id,
                         .max_file_size = node_.writer().max_file_size(),
                         .key = file.permit->key,
                         .permit = static_cast<uint32_t>(file.permit->shared - shared.data())};
  stage.copy(answer.stage.data(), stage.size());
  return answer;
}

Result<preload::Lane> Permits::lane(HandleId id, preload::Lane question) {
  const OpenFile& file = *node_.files().find(id)->file;
  const Segment* segment = file.is_written_past_kernel()
                               ? node_.writer().lanes().open(question.room, question.segment.id)
                               : nullptr;
  if (segment == nullptr) return Error{EAGAIN};
  return preload::Lane{.segment = name_of(*segment)};
}

void Permits::locate(HandleId id, Offset offset, const Callback<preload::Locate>& done) {
  const OpenFilePtr file = node_.files().find(id)->file;
  const auto answer = [=, this](const auto& /*view*/) {
    if (!file->permit) return done(Error{EPERM});
    preload::Locate found{.range = {offset, kMaxOffset}, .view = ++last_key_};
    // A write that is not collected after this clears the view by itself.
    if (uint64_t held = 0; !file->permit->shared->view.compare_exchange_strong(held, found.view))
      found.view = held;  // Other threads' answers still hold.
    node_.writer().lanes().collect();
    // The node keeps a view only while no other can change the file.
    if (const auto& view = file->view; view && view->range.begin <= offset) {
      found.range.end = view->range.end;
      found.unchanged = view->untouched ? 1 : 0;
      view->extents.visit(found.range.clip({offset, view->size}), [&](const Extent& extent) {
        const Segment* segment = extent.node == node_.id() ? stage_.holding(extent) : nullptr;
        if (segment == nullptr || add_piece(found, extent, *segment)) return true;
        found.range.end = extent.range.begin;
        return false;
      });
    }
    done(found);
  };
  if (!file->alone || offset >= kMaxOffset) return answer(nullptr);
  node_.reader().find_view(file, {offset, kMaxOffset}, {}, answer);
}

void Permits::revoke(OpenFile& file) {
  if (!file.permit) return;
  file.permit->shared->key = 0;
  node_.writer().lanes().collect();
  unused_.push_back(static_cast<uint32_t>(file.permit->shared - board_->permits.data()));
  file.permit.reset();
  permitted_.erase(file.id);
}

void Permits::on_paged_in(OpenFile& file) {
  file.paged_in = true;
  if (file.is_written_past_kernel() || file.may_be_mapped_for_writing) revoke(file);
}

void Permits::on_cached_write(OpenFile& file) {
  file.written_through_cache = true;
  if (file.is_written_past_kernel()) revoke(file);
}

void Permits::close() {
  closed_ = true;
  while (!permitted_.empty()) revoke(*node_.files().find(*permitted_.begin()));
  node_.writer().lanes().close_all();
}

void Permits::on_damage() {
  spdlog::error(
      "a preloaded program has damaged the memory that it shares with the node; closing the files "
      "that were being written fails, and all further calls go through the mount");
  closed_ = true;
  for (const FileId id : permitted_) {
    OpenFile& file = *node_.files().find(id);
    file.permit->shared->key = 0;
    file.has_lost_writes = file.has_lost_writes || file.permit->writes;
  }
}

}  // namespace warren
