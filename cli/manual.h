// Documentation that is made from the command line's definitions, and so cannot drift from them.
#pragma once

#include <string>

namespace CLI {
class App;
}

namespace warren {

// For `--help`. Call it before any command is added.
void use_plain_help(CLI::App& app);

std::string man_page(const CLI::App& app);
std::string bash_completion(const CLI::App& app);

}  // namespace warren
