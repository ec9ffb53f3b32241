#pragma once
#include <cstdlib>
// Tuning only: values set from Python through a raw table.
#include <cstring>
inline long knob(const char* name, long fallback) {
  const char* all = getenv("KNOBS");
  if (!all) return fallback;
  size_t n = strlen(name);
  for (const char* p = all; (p = strstr(p, name)); p += n)
    if ((p == all || p[-1] == ' ') && p[n] == '=') return atol(p + n + 1);
  return fallback;
}
