#include "planted_mover.h"

#include "warren/protocol.h"

namespace warren::sim {
namespace {

class PlantedMover final : public Mover {
 public:
  PlantedMover(PlantedBug bug, Stage& stage, std::unique_ptr<Mover> real)
      : bug_(bug), stage_(stage), real_(std::move(real)) {}

  void accept(const pb::Grant& grant, Callback<pb::Identity> done) override {
    pb::Grant edited = grant;
    // It reports the grant as done, and has written none of it.
    if (bug_ == PlantedBug::skipped_grant && grant.id() % 5 == 0) edited.clear_extents();
    // It frees a segment when its drain begins, not when that has ended.
    if (bug_ == PlantedBug::early_free) {
      for (const Extent& extent : decode(grant.extents())) stage_.free(segment_of(extent.address));
    }
    real_->accept(edited, std::move(done));
  }

  void renew_lease(Instant until) override { real_->renew_lease(until); }
  void quiesce(Task done) override { real_->quiesce(std::move(done)); }

 private:
  PlantedBug bug_;
  Stage& stage_;
  std::unique_ptr<Mover> real_;
};

}  // namespace

MakeMover mover_with(PlantedBug bug, Stage& stage) {
  if (bug == PlantedBug::none) return make_mover;
  return [bug, &stage](Scheduler& scheduler, Fragments& fragments, GlobalFiles& global) {
    return std::make_unique<PlantedMover>(bug, stage, make_mover(scheduler, fragments, global));
  };
}

}  // namespace warren::sim
