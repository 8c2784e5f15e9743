#include "model.h"

namespace warren::sim {
namespace {

// A file that is held open for longer is published as it grows.
constexpr Duration kHeldOpen = 19s;

}  // namespace

bool Name::may_mean(const File* file, Tick since) const {
  for (auto binding = bindings.rbegin(); binding != bindings.rend(); ++binding) {
    if (binding->file == file) return true;
    if (binding->end < since) break;
  }
  return false;
}

void File::settle(Tick ended_before, Tick at) {
  history.settle(ended_before, at);
  if (created < ended_before) born = std::min(born, at);
}

Model::Model(World& world) : world_(world) { add_file(S_IFDIR).id = FileId::root; }

File& Model::add_file(mode_t type) {
  File& file = files_.emplace_back();
  file.mode = type | S_IRWXU | (files_.size() & 077);
  if (file.is_directory()) file.born = 0;
  if (world_.random.percent(25)) file.window = world_.plan.far_window;
  return file;
}

void Model::begin_version(File& file, Tick begin) {
  file.versions.push_back({begin, world_.now(), sweeps_ > 0 ? begin : kNever});
}

void Model::allow_publishing(File& file, bool collects_writes) {
  if (file.versions.empty()) return;
  Version& version = file.versions.back();
  version.whole_through = std::min(version.whole_through, collects_writes ? tick() : version.begin);
}

void Model::begin_sweep(bool collects_writes) {
  ++sweeps_;
  for (File& file : files_) allow_publishing(file, collects_writes);
}

Tick Model::whole_through(const File& file, Tick proven) const {
  // Its close may have been lost, and with that all sign of what it lacks.
  if (world_.lost_journal_tail || (world_.had_power_cut && world_.plan.power_cut_damages_stages))
    return 0;
  Tick through = 0;
  for (const Version& version : file.versions) {
    if (version.begin > proven && &version != &file.versions.front()) break;
    const bool held_open = world_.now() - version.begun_at >= kHeldOpen;
    through = held_open ? version.begin : version.whole_through;
  }
  return through;
}

}  // namespace warren::sim
