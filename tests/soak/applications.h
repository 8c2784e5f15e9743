// Applications that run for ever in bounded space, and know what they must have left.
#pragma once

#include "soak/faults.h"

namespace warren::testing {

class Application {
 public:
  struct Setting {
    const Job& job;
    Faults& faults;
    Path global;
    unsigned seed;
  };

  Application(std::string name, const Setting& setting);
  Application(const Application&) = delete;
  Application& operator=(const Application&) = delete;
  virtual ~Application() = default;

  [[nodiscard]] const std::string& name() const { return name_; }
  // About a second's work at most. Returns false if a fault cut it short, and throws if anything
  // else did.
  virtual bool take_turn() = 0;
  virtual void close_files() {}
  // Throws unless global has just what it should, now that the job has ended.
  virtual void check_global() const = 0;

 protected:
  // Its directory on a node, by a path that fails if that node is killed.
  class View {
   public:
    explicit View(const Path& directory) : directory_(directory, O_PATH) {}
    [[nodiscard]] Path path() const;

   private:
    File directory_;
  };

  [[nodiscard]] View view(int node) const;
  [[nodiscard]] const Job& job() const { return setting_.job; }
  [[nodiscard]] Faults& faults() const { return setting_.faults; }
  [[nodiscard]] const Path& global() const { return setting_.global; }
  int below(off_t limit) { return static_cast<int>(random_() % limit); }
  int any_node() { return below(job().nodes()); }

 private:
  std::string name_;
  Setting setting_;
  std::mt19937 random_;
};

std::vector<std::unique_ptr<Application>> make_applications(const Application::Setting& setting);

}  // namespace warren::testing
