#include "ferry/api/pjrt/options.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ferry/api/ferry.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/strings.h"

namespace ferry::pjrt {
namespace {

constexpr std::string_view kPrefix = "ferry_";

constexpr int kMostHostDevices = 256;
constexpr double kLongestTimeout = 1e7;

// Each of these gives what was expected, or nothing if the value is good.
using Expectation = std::optional<std::string_view>;
using Setter = Expectation (*)(const std::string& value, Settings& settings);

Expectation Unless(bool is_good, std::string_view expected) {
  return is_good ? std::nullopt : Expectation(expected);
}

Expectation SetTimeout(const std::string& value, Settings& settings) {
  double seconds = 0;
  const bool is_good = absl::SimpleAtod(absl::StripSuffix(value, "s"), &seconds) &&
                       seconds >= 0.1 && seconds <= kLongestTimeout;
  if (is_good) settings.collective_timeout.emplace(static_cast<int64_t>(1e3 * seconds));
  return Unless(is_good, "seconds, from 0.1 to 10000000");
}

Expectation SetOrdinals(const std::string& value, Settings& settings) {
  settings.ordinals.emplace();
  for (const absl::string_view it : absl::StrSplit(value, ',')) {
    if (!absl::SimpleAtoi(it, &settings.ordinals->emplace_back())) return "a list such as 0,1";
  }
  return std::nullopt;
}

// The options that only a client takes. `node_id` and `num_nodes` are set by JAX itself.
constexpr auto kClientOptions = std::to_array<std::pair<std::string_view, Setter>>({
    {"platform",
     [](const std::string& value, Settings& it) {
       it.platform = ParsePlatform(value);
       return Unless(it.platform || value == "auto", "auto, host, cuda, rocm or simt");
     }},
    {"host_devices",
     [](const std::string& value, Settings& it) {
       int& count = it.host_devices.emplace();
       return Unless(absl::SimpleAtoi(value, &count) && count >= 1 && count <= kMostHostDevices,
                     "a count from 1 to 256");
     }},
    {"shuffle",
     [](const std::string& value, Settings& it) {
       return Unless(absl::SimpleAtoi(value, &it.shuffle.emplace()), "a seed, such as 1");
     }},
    {"node_id",
     [](const std::string& value, Settings& it) {
       return Unless(absl::SimpleAtoi(value, &it.process), "a number");
     }},
    {"num_nodes",
     [](const std::string& value, Settings& it) {
       return Unless(absl::SimpleAtoi(value, &it.process_count), "a number");
     }},
    {"network_interface",
     [](const std::string& value, Settings& it) {
       it.interface = value;
       return Expectation();
     }},
    {"own_address",
     [](const std::string& value, Settings& it) {
       it.address = value;
       return Expectation();
     }},
    {"collective_timeout", SetTimeout},
    {"visible_devices", SetOrdinals},
});

// The limits and exact_f32, which a function may have too.
Expectation SetCommonOption(std::string_view name, std::string_view value, Settings& settings) {
  if (name == "exact_f32") {
    if (absl::SimpleAtob(ToAbsl(value), &settings.exact_f32)) return std::nullopt;
    return "true or false";
  }
  const std::optional<int64_t> size = ParseByteSize(value);
  if (name == "disk_limit") {
    settings.limits.disk_bytes = size;
    return size ? std::nullopt : std::optional("a size such as 200GiB");
  }
  const bool is_host = name == "host_memory_limit";
  if (!size || (*size == 0 && !is_host)) return "a positive size such as 23GiB";
  (is_host ? settings.limits.host_bytes : settings.limits.device_bytes) = size;
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Settings> ParseSettings(const Options& options, bool of_client) {
  Settings settings;
  for (const auto& [given, value] : options) {
    const std::string lower = absl::AsciiStrToLower(given);
    const std::string name = lower.starts_with(kPrefix) ? lower.substr(kPrefix.size()) : lower;
    if (name == "spill_directory") {
      settings.spill_directory = value;  // Its spaces may be part of it.
      continue;
    }
    const auto* own =
        std::ranges::find_if(kClientOptions, [&](const auto& it) { return it.first == name; });
    const bool is_clients = of_client && own != kClientOptions.end();
    const bool is_known = name == "device_memory_limit" || name == "host_memory_limit" ||
                          name == "disk_limit" || name == "exact_f32" || is_clients;
    if (!is_known) {
      // JAX gives a client options of its own.
      if (!lower.starts_with(kPrefix) &&
          (of_client || lower.starts_with("xla_") || lower.starts_with("exec_time_") ||
           lower.starts_with("memory_fitting_") || lower == "optimization_level")) {
        continue;
      }
      return absl::InvalidArgumentError(Cat("unknown option '", given,
                                            "', expected device_memory_limit, host_memory_limit, "
                                            "spill_directory, disk_limit or exact_f32"));
    }
    const std::string bare(absl::StripAsciiWhitespace(value));
    if (const Expectation expected =
            is_clients ? own->second(bare, settings) : SetCommonOption(name, bare, settings)) {
      return absl::InvalidArgumentError(Cat(given, " is '", value, "', expected ", *expected));
    }
  }
  return settings;
}

}  // namespace ferry::pjrt
