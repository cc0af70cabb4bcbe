#pragma once

#include <algorithm>
#include <map>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "core/clock.h"

namespace gpu_native {

using Strings = std::vector<std::string>;

inline bool contains(const Strings& list, std::string_view item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

// The options of lib/config/settings.ts by name, already checked and with their defaults.
class Settings {
 public:
  using Value = std::variant<bool, double, std::string, Strings>;

  void set(const std::string& name, Value value) { values_[name] = std::move(value); }

  bool has(const std::string& name) const { return values_.count(name) > 0; }
  bool flag(const std::string& name) const { return get<bool>(name); }
  double number(const std::string& name) const { return get<double>(name); }
  Nanos millis(const std::string& name) const { return fromMillis(number(name)); }
  const Strings& list(const std::string& name) const { return get<Strings>(name); }
  // Empty for an option that has no default and was not given.
  std::string text(const std::string& name) const {
    return has(name) ? get<std::string>(name) : std::string();
  }

 private:
  template <typename T>
  const T& get(const std::string& name) const {
    const auto found = values_.find(name);
    const T* value = found == values_.end() ? nullptr : std::get_if<T>(&found->second);
    if (!value) throw std::logic_error("the setting " + name + " is missing or has another type");
    return *value;
  }

  std::map<std::string, Value> values_;
};

}  // namespace gpu_native
