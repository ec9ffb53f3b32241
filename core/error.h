// The one error path: throw anywhere, and core/api.cpp turns it into a status and a message.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include "core/psm.h"

namespace psm {

struct Error : std::runtime_error {
  Error(psm_status status, const std::string& message) : runtime_error(message), status(status) {}
  psm_status status;
};

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  return message.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(psm_status status, const Parts&... parts) {
  throw Error(status, text(parts...));
}

}  // namespace psm
