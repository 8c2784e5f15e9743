#include "options.h"

#include <absl/strings/numbers.h>

#include "warren/text.h"

namespace warren {

CLI::Option* add_path(CLI::App& app, const std::string& name, Path& path, const std::string& help,
                      const std::string& type) {
  return app
      .add_option_function<std::string>(
          name, [&path](const std::string& text) { path = text; }, help)
      ->type_name(type);
}

CLI::Option* add_paths(CLI::App& app, const std::string& name, std::vector<Path>& paths,
                       const std::string& help) {
  const auto set = [&paths](const std::vector<std::string>& given) {
    paths.assign(given.begin(), given.end());
  };
  return app.add_option_function<std::vector<std::string>>(name, set, help)->type_name("DIR");
}

void add_size(CLI::App& app, const std::string& name, const std::function<void(Size)>& set,
              const std::string& help) {
  const auto parse = [name, set](const std::string& text) {
    const auto size = attempt([&] { return parse_size(text); });
    if (!size) throw CLI::ValidationError(name, size.error().message);
    set(*size);
  };
  app.add_option_function<std::string>(name, parse, help)->type_name("SIZE");
}

CLI::Option* add_global(CLI::App& app, Path& global) {
  return add_path(app, "--global", global, "The directory on shared storage")->required();
}

CLI::Option* add_job(CLI::App& app, std::string& job) {
  return app.add_option("--job", job, "The job's name")->type_name("ID")->required();
}

void add_local_nodes(CLI::App& app, unsigned& count) {
  app.add_option("--local-nodes", count, "Start this many nodes on this host [1]")
      ->check(CLI::Range(1, 256));
}

void add_choice(CLI::App& app, const std::string& name, const std::vector<std::string>& words,
                const std::function<void(const std::string&)>& set, const std::string& help) {
  app.add_option_function<std::string>(name, set, help)
      ->transform(CLI::IsMember(words, CLI::ignore_case))
      ->type_name("");
}

CLI::Option* add_seconds(CLI::App& app, const std::string& name,
                         const std::function<void(Duration)>& set, const std::string& help) {
  const auto parse = [name, set](const std::string& text) {
    constexpr double kLongest = 1e9;
    double seconds = 0;
    if (!absl::SimpleAtod(text, &seconds) || !(seconds >= 0 && seconds <= kLongest))
      throw CLI::ValidationError(name, quote(text) + " is not a number of seconds, such as 90");
    set(std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds)));
  };
  return app.add_option_function<std::string>(name, parse, help)->type_name("SECONDS");
}

CLI::App& add_command(CLI::App& app, Command& chosen, const std::string& name,
                      const std::string& help, const Command& command) {
  return *app.add_subcommand(name, help)->callback([&chosen, command] { chosen = command; });
}

}  // namespace warren
