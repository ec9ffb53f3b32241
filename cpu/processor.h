// The few controls of the processor that C++ does not reach.
#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace psm::cpu {

// Tells the processor that this thread is spinning.
inline void relax() {
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Rounds to nearest and keeps subnormals while it lives. Other libraries change these modes for
// one thread, which would make a result depend on the thread that computed it.
class IeeeMode {
 public:
  IeeeMode() : before_(read()) {
    if (before_ & kUnusual) write(before_ & ~kUnusual);
  }
  IeeeMode(const IeeeMode&) = delete;
  ~IeeeMode() {
    if (before_ & kUnusual) write(before_);
  }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kUnusual = 0xe040;  // MXCSR: flush to zero, rounding, denormals zero.
  static uint64_t read() { return _mm_getcsr(); }
  static void write(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kUnusual = 0x1c80000;  // FPCR: both flushes to zero, rounding.
  static uint64_t read() {
    uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr uint64_t kUnusual = 0;
  static uint64_t read() { return 0; }
  static void write(uint64_t) {}
#endif

  const uint64_t before_;
};

}  // namespace psm::cpu
