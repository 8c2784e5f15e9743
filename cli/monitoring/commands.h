#pragma once

#include <optional>

#include "warren/posix.h"

namespace warren {

struct StatusArguments {
  Path mountpoint;
  bool json = false;
  bool watch = false;
};
int status_command(const StatusArguments& arguments);

struct DoctorArguments {
  Path global;
  Path stage;
  std::optional<Size> capacity;
  bool json = false;
};
int doctor_command(const DoctorArguments& arguments);

int metrics_command(const Path& output);

}  // namespace warren
