#include "warren/result.h"

#include <system_error>

namespace warren {

Error system_error(int errnum, std::string_view context) {
  return {errnum, std::string(context) + ": " + std::generic_category().message(errnum)};
}

void fail(int errnum, std::string message) { throw Failure({errnum, std::move(message)}); }

}  // namespace warren
