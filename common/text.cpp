#include "warren/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>

#include "warren/result.h"

namespace warren {

std::string quote(std::string_view text) { return fmt::format("{:?}", text); }

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view("/._-+:").find(static_cast<char>(c)) != std::string::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), is_plain)) return std::string(text);
  return "$'" + absl::CEscape(std::string(text)) + "'";
}

std::string format_size(Size size) {
  if (size < 1_KiB) return fmt::format("{} B", size.bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(size.bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024; value /= 1024) ++unit;
  return fmt::format("{:.1f} {}", value, kUnits.at(unit));
}

std::optional<uint32_t> parse_number(std::string_view text) {
  uint32_t number = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number);
  return error == std::errc{} && rest == end ? std::optional(number) : std::nullopt;
}

Size parse_size(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(std::string(text)));
  double value = 0;
  const auto [rest, error] =
      std::from_chars(lower.data(), lower.data() + lower.size(), value, std::chars_format::fixed);
  const std::string unit{absl::StripLeadingAsciiWhitespace(rest)};
  bool known = unit.empty() || unit == "b";
  if (const size_t power = std::string_view("kmgtp").find(unit[0]); power != std::string::npos) {
    const std::string suffix = unit.substr(1);
    known = suffix.empty() || suffix == "ib" || suffix == "b";
    value *= std::pow(suffix == "b" ? 1000 : 1024, power + 1);
  }
  if (error != std::errc{} || !known || !(value >= 0 && value < 0x1p63)) {
    fail(EINVAL, fmt::format("{} is not a size; write it like 512M, 10GiB or 1.5TB", quote(text)));
  }
  return {static_cast<uint64_t>(value)};
}

}  // namespace warren
