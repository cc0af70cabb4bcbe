#include "core/json.h"

namespace gpu_native {

void Json::separate() {
  if (out_.empty()) return;
  const char last = out_.back();
  if (last != '{' && last != '[' && last != ':') out_ += ',';
}

Json& Json::open(char bracket) { return raw({&bracket, 1}); }

Json& Json::close(char bracket) {
  out_ += bracket;
  return *this;
}

Json& Json::key(std::string_view name) {
  text(name);
  out_ += ':';
  return *this;
}

Json& Json::text(std::string_view value) {
  constexpr char kHex[] = "0123456789abcdef";
  raw("\"");
  for (const char character : value) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < ' ' || byte == '"' || byte == '\\') {
      out_.append("\\u00").append({kHex[byte >> 4], kHex[byte & 15]});
    } else {
      out_ += character;
    }
  }
  out_ += '"';
  return *this;
}

Json& Json::integer(int64_t value) { return raw(std::to_string(value)); }

Json& Json::object(const Attributes& attributes) {
  open('{');
  for (const auto& [name, value] : attributes) {
    key(name);
    if (const auto* number = std::get_if<int64_t>(&value)) {
      integer(*number);
    } else {
      text(std::get<std::string>(value));
    }
  }
  return close('}');
}

Json& Json::raw(std::string_view json) {
  separate();
  out_ += json;
  return *this;
}

}  // namespace gpu_native
