#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "warren/units.h"

namespace warren {

// A file name or other foreign text in quotes, escaped so that it cannot act on a terminal or a
// log, and is valid UTF-8.
std::string quote(std::string_view text);

// The text as one word of a command that a person is to paste into a shell.
std::string shell_word(std::string_view text);

// "1.5 GiB".
std::string format_size(Size size);

// Decimal digits and nothing else.
std::optional<uint32_t> parse_number(std::string_view text);

// Reads "512M", "10GiB" or "1.5TB" in either case. M and MiB are binary, MB is decimal.
Size parse_size(std::string_view text);

}  // namespace warren
