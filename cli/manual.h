// Documentation that is made from the command line's definitions, and so cannot drift from them.
#pragma once

#include <string>

namespace CLI {
class App;
}

namespace warren {

std::string man_page(const CLI::App& app);
std::string bash_completion(const CLI::App& app);

}  // namespace warren
