// Chooses the instruction set.
#include "cpu/kernels.h"

#include <cstdlib>
#include <string_view>

#include "core/queue.h"

namespace psm::cpu {

namespace baseline {
extern const Kernels kTable;
}
#ifdef __x86_64__
namespace avx2 {
extern const Kernels kTable;
}
namespace avx512 {
extern const Kernels kTable;
}
#endif

namespace {

const Kernels& choose() {
#ifdef __x86_64__
  const char* setting = std::getenv("PYSPARSEMM_ISA");
  const std::string_view cap = setting ? setting : "";
  // Every processor with these has F16C too, which some compilers cannot ask about.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi2");
  const bool has_avx512 = __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  if (has_avx2 && cap != "baseline") {
    return has_avx512 && cap != "avx2" ? avx512::kTable : avx2::kTable;
  }
#endif
  return baseline::kTable;
}

// Chosen on loading: a fork in the midst of a lazy initialisation would leave its lock held.
const Kernels& kChosen = choose();

}  // namespace

const Kernels& kernels() { return kChosen; }

bool has_fast_pairs() {
#ifdef __x86_64__
  // The gain has been measured only on AMD's processors.
  return kChosen.vector_bytes == 64 && __builtin_cpu_supports("avx512bf16") &&
         __builtin_cpu_is("amd");
#else
  return false;
#endif
}

}  // namespace psm::cpu

const char* psm::instruction_set() { return cpu::kernels().name; }
