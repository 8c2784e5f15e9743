#include "reporter.h"

namespace warren {
namespace {

constexpr Duration kReportDelay = 100ms;
// The coordinator holds a tentative commit back only for a moment.
constexpr Duration kReopenedDelay = 20ms;
constexpr Size kBytesPerReport = 8_MiB;
constexpr size_t kExtentsPerReport = 8192;

}  // namespace

Reporter::Reporter(Scheduler& scheduler, Stage& stage, Task send)
    : stage_(stage), send_(std::move(send)), alarm_(scheduler, [this] {
        if (urgent_ || !files_.empty() || !rest_.claims().empty()) send_();
      }) {}

void Reporter::add(FileId file, const Extent& extent, Origin origin) {
  if (!alarm_.is_set()) alarm_.ring_within(kReportDelay);
  if ((bytes_ += extent.range.length()) >= kBytesPerReport) send_soon();
  Unreported& unreported = files_[file];
  unreported.unprivileged = unreported.unprivileged || origin.unprivileged;
  unreported.clock_error = std::max(unreported.clock_error, origin.clock_error);
  if (origin.may_join && !unreported.extents.empty()) {
    Extent& last = unreported.extents.back();
    if (last.range.end == extent.range.begin &&
        last.address + last.range.length() == extent.address) {
      last.range.end = extent.range.end;
      last.stamp = extent.stamp;
      return;
    }
  }
  unreported.extents.push_back(extent);
  if (++extent_count_ >= kExtentsPerReport) send_();
}

void Reporter::send_soon() {
  urgent_ = true;
  alarm_.ring_soon();
}

void Reporter::note_claim(FileId file, Stamp made_at) {
  *rest_.add_claims() = claim_of(file, made_at);
  if (!alarm_.is_set()) alarm_.ring_within(kReportDelay);
}

void Reporter::note_reopened(HandleId handle) {
  rest_.add_reopened_handles(raw(handle));
  alarm_.ring_within(kReopenedDelay);
}

void Reporter::note_appended(FileId file) {
  rest_.add_appended_files(raw(file));
  send_soon();
}

void Reporter::report_sealed(const std::vector<SegmentId>& segments) {
  for (const SegmentId id : segments) rest_.add_sealed_segments(raw(id));
  if (!segments.empty()) send_soon();
}

void Reporter::fill(pb::Request& request) {
  report_sealed(stage_.take_newly_sealed());
  for (const auto& [file, unreported] : std::exchange(files_, {})) {
    pb::Written& written = *rest_.add_written();
    written.set_file(raw(file));
    written.set_unprivileged(unreported.unprivileged);
    written.set_clock_error(unreported.clock_error.count());
    encode(unreported.extents, *written.mutable_extents());
  }
  if (rest_.ByteSizeLong() != 0) request.mutable_report()->Swap(&rest_);
  extent_count_ = 0;
  bytes_ = {};
  urgent_ = false;
}

}  // namespace warren
