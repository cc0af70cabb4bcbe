#include "replay/scenario.h"

#include <sstream>

namespace gpu_native::replay {
namespace {

std::string restOf(std::istream& line) {
  std::string rest;
  std::getline(line >> std::ws, rest);
  return rest;
}

bool parseSignal(std::istream& line, bool total, GpuScript& gpu) {
  std::string key;
  unsigned index = 0;
  Nanos step = 0;
  std::optional<double> start;
  line >> key >> index >> step;
  if (total) line >> start.emplace();
  std::vector<double> values;
  for (double value = 0; line >> value;) values.push_back(value);
  if (!line.eof() || values.empty() || step <= 0) return false;
  return gpu.signals[key].try_emplace(index, step, std::move(values), start).second;
}

bool parseStatement(std::istream& line, Scenario& scenario) {
  std::string word;
  if (!(line >> word)) return true;
  if (word == "driver") return !!(line >> scenario.driver);
  if (word == "latency") return !!(line >> scenario.latency);
  if (word == "refresh") return !!(line >> scenario.refresh);
  if (word == "trace") return !(scenario.tracePath = restOf(line)).empty();
  if (word == "fault") {
    Fault& fault = scenario.faults.emplace_back();
    return !!(line >> fault.gpu >> fault.function >> fault.kind >> fault.value >> fault.from >>
              fault.until);
  }
  if (word == "gpu") {
    scenario.gpus.emplace_back();
    return true;
  }
  if (scenario.gpus.empty()) return false;
  if (word == "level" || word == "total")
    return parseSignal(line, word == "total", scenario.gpus.back());
  std::string key;
  return word == "text" && line >> key &&
         scenario.gpus.back().texts.emplace(key, restOf(line)).second;
}

}  // namespace

Signal::Signal(Nanos step, std::vector<double> values, std::optional<double> start)
    : step_(step), values_(std::move(values)), start_(start), integrals_{0} {
  for (const double rate : values_)
    integrals_.push_back(integrals_.back() + rate * toSeconds(step_));
}

double Signal::at(Nanos time) const {
  const auto steps = static_cast<size_t>(time / step_);
  const size_t index = steps % values_.size();
  if (!start_) return values_[index];
  const auto loops = static_cast<double>(steps / values_.size());
  return *start_ + loops * integrals_.back() + integrals_[index] +
         values_[index] * toSeconds(time % step_);
}

std::optional<Scenario> parseScenario(const std::string& text) {
  Scenario scenario;
  std::istringstream lines(text);
  for (std::string statement; std::getline(lines, statement);) {
    std::istringstream line(statement);
    if (!parseStatement(line, scenario)) return std::nullopt;
  }
  return scenario;
}

}  // namespace gpu_native::replay
