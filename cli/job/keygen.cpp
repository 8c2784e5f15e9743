#include "commands.h"
#include "warren/job_key.h"
#include "warren/text.h"

namespace warren {

int keygen_command(const Path& file) {
  const auto saved = attempt([&] { JobKey::generate().save(file); });
  if (!saved && saved.error().errnum == EEXIST) {
    fail(EEXIST, quote(file.native()) +
                     " exists, and a job may depend on it; remove it or choose another name");
  }
  saved.or_throw();
  return EXIT_SUCCESS;
}

}  // namespace warren
