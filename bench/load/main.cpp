// The measured loops of bench/run.

#include <err.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <map>

#include "load.h"

int main(int argc, char** argv) try {
  using bench::Fsync;
  using bench::Order;
  const std::map<std::string, bench::Action> actions = {{"write", bench::write_files},
                                                        {"read", bench::read_files},
                                                        {"check", bench::check_files},
                                                        {"evict", bench::evict_files},
                                                        {"stat", bench::stat_files},
                                                        {"list", bench::list_files},
                                                        {"list-stat", bench::list_and_stat_files}};
  const std::map<std::string, Order> orders = {
      {"sequential", Order::kSequential}, {"strided", Order::kStrided}, {"random", Order::kRandom}};
  const std::map<std::string, Fsync> fsyncs = {
      {"never", Fsync::kNever}, {"close", Fsync::kBeforeClose}, {"each", Fsync::kEachRecord}};

  bench::Load load;
  std::string action;
  std::string order = "sequential";
  std::string fsync = "never";
  CLI::App app("Runs one worker process in each DIRECTORY and prints the seconds they took.");
  app.add_option("ACTION", action)->required()->check(CLI::IsMember(actions));
  app.add_option("DIRECTORY", load.directories, "Views of one directory")->required();
  app.add_option("--record", load.record_bytes, "Bytes in a record")->check(CLI::PositiveNumber);
  app.add_option("--records", load.records, "Records in a file")->check(CLI::NonNegativeNumber);
  app.add_option("--files", load.files, "Files for each worker")->check(CLI::PositiveNumber);
  app.add_flag("--shared", load.shared, "All workers use the same files");
  app.add_option("--order", order, "Strided: workers take turns, or even records precede odd ones")
      ->check(CLI::IsMember(orders));
  app.add_option("--fsync", fsync)->check(CLI::IsMember(fsyncs));
  app.add_option("--buffer-offset", load.buffer_offset, "Bytes from a page boundary to the buffer")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--seed", load.seed, "Chooses the contents");
  app.footer("Exit status: 0 success, 1 wrong contents, sizes or names, 2 error.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& mistake) {
    return app.exit(mistake) == 0 ? 0 : bench::kError;
  }
  load.order = orders.at(order);
  load.fsync = fsyncs.at(fsync);

  std::printf("%.9f\n", bench::time_workers(load, actions.at(action)));
  return 0;
} catch (const std::exception& error) {
  errx(bench::kError, "%s", error.what());
}
