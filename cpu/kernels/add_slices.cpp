// The sums of index_add. Floats are summed as doubles, so no chain is too long to be accurate.
#include "cpu/kernels/slices.h"

namespace psm::cpu::PSM_ISA {
namespace {

// Adds a run of elements of type T, N lanes at a time.
template <class T, int N>
struct Adder {
  static constexpr bool kIsBool = std::is_same_v<T, Bool>;
  using S = std::conditional_t<kIsBool, uint8_t, Stored<T>>;
  using L = std::conditional_t<std::is_integral_v<S>, S, double>;
  using V = Vector<L, N>;

  Adder(const Indexing& job, int64_t bytes)
      : whole((bytes / sizeof(S) - 1) / N),
        rest(bytes / sizeof(S) - whole * N),
        scales(!equals(job.alpha, 1)),
        real(std::is_integral_v<S> ? L(job.alpha.integer) : L(job.alpha.real)),
        imag(job.alpha.imag) {}

  // Calls visit(lane, count) for each vector.
  template <class Visit>
  PSM_INLINE void for_each_vector(const Visit& visit) const {
    if constexpr (N == 1) return visit(0, 1);
    for (int64_t i = 0; i < whole; ++i) visit(i * N, N);
    visit(whole * N, rest);
  }

  PSM_INLINE static V load_terms(const char* run, int64_t lane, int count) {
    const char* const from = run + lane * sizeof(S);
    if constexpr (N > 1) {
      if (!__builtin_constant_p(count)) {
        return convert_lanes<L, N>(load_first<N>(reinterpret_cast<const S*>(from), count));
      }
    }
    S terms[N];
    memcpy(terms, from, sizeof terms);
    return convert_lanes<L, N>(load<N>(terms));
  }

  PSM_INLINE static V plus(V x, V y) {
    if constexpr (kIsBool) return (x | y) != 0 ? V{} + 1 : V{};
    return x + y;
  }

  PSM_INLINE void accumulate(const char* run, char* totals) const {
    for_each_vector([&](int64_t lane, int count) PSM_ALWAYS_INLINE {
      char* const total = totals + lane * sizeof(L);
      write(total, plus(read<V>(total), load_terms(run, lane, count)));
    });
  }

  PSM_INLINE V scaled(V sum) const {
    if (!scales) return sum;
    if constexpr (is_complex<T>) {
      const V signs = shuffle<N, [](int i) { return i % 2 * N; }>(V{} - 1, V{} + 1);
      return sum * real + swap_pairs<N>(sum) * signs * imag;
    } else if constexpr (N == 1 && std::is_integral_v<L>) {
      return uint64_t{sum} * real;
    } else {
      return sum * real;
    }
  }

  // to = old + alpha * sum
  PSM_INLINE void store(const char* old, char* to, int64_t lane, int count, V sum) const {
    const auto result = convert_lanes<Lane<S>, N>(plus(load_terms(old, lane, count), scaled(sum)));
    to += lane * sizeof(S);
    if constexpr (is_16_bit_float<S>) {
      float floats[kLanes<float>] = {};
      write(floats, result);
      round_floats<S>(floats, floats, N == 1 ? 1 : kLanes<float>);
      write_first(to, read<Vector<uint16_t, N>>(floats), count * sizeof(S));
    } else if (__builtin_constant_p(count)) {
      write(to, result);
    } else {
      write_first(to, result, count * sizeof(S));
    }
  }

  PSM_INLINE void flush(char* totals, char* run) const {
    for_each_vector([&](int64_t lane, int count) PSM_ALWAYS_INLINE {
      char* const total = totals + lane * sizeof(L);
      store(run, run, lane, count, read<V>(total));
      write(total, V{});
    });
  }

  PSM_INLINE bool is_zero(const char* totals) const {
    if constexpr (N == 1) return read<V>(totals) == 0;
    uint64_t bits = 0;
    for (int64_t i = 0; i < (whole + 1) * kVectorBytes; i += sizeof bits)
      bits |= read<uint64_t>(totals + i);
    return bits == 0;
  }

  const int64_t whole;
  const int rest;  // From 1 to N.
  const bool scales;
  const L real, imag;
};

// `x` if `mask` is all ones, and 0 if it is 0; not by a branch, nor by way of an integer register.
template <class L>
PSM_INLINE L masked(L x, uint64_t mask) {
  if constexpr (std::is_integral_v<L>) {
    return x & mask;
  } else {
    using Bits = Vector<uint64_t, 2>;
    return Vector<L, 2>(Bits(Vector<L, 2>{x, x}) & Bits{mask, mask})[0];
  }
}

// Calls visit(adder).
template <class Visit>
PSM_INLINE void dispatch_adder(const Indexing& job, int64_t bytes, const Visit& visit) {
  dispatch_type(job.dtype, [&]<class Given>(Given) {
    using T = std::conditional_t<std::is_integral_v<Given>, Accumulator<Given>, Given>;
    if constexpr (!is_complex<T>) {
      if (bytes == sizeof(T)) return visit(Adder<T, 1>(job, bytes));
    }
    visit(Adder<T, kLanes<typename Adder<T, 2>::L>>(job, bytes));
  });
}

template <class T, int N>
void add_runs(const Adder<T, N> adder, const Picked picked, const Runs runs, char* totals) {
  const int64_t* const targets = picked.targets;
  if constexpr (N == 1) {
    // A wrong guess would cost more than all the rest, so unfinished sums are stored too, aside.
    char aside[sizeof(T)];
    typename Adder<T, N>::V sum{};
    const auto goes_on = [&](int64_t i) { return -uint64_t{targets[i] == targets[i + 1]}; };
    const auto place_of = [&](int64_t i) PSM_ALWAYS_INLINE {
      const auto run = reinterpret_cast<uintptr_t>(runs.table[targets[i]]);
      return reinterpret_cast<char*>(run ^
                                     ((run ^ reinterpret_cast<uintptr_t>(aside)) & goes_on(i)));
    };
    for_each_entry<Length::word, 4>(
        picked, runs, place_of, [&](int64_t i, char* to) PSM_ALWAYS_INLINE {
          sum = adder.plus(sum, adder.load_terms(runs.list[picked.positions[i]], 0, 1));
          adder.store(runs.table[targets[i]], to, 0, 1, sum);
          sum = masked(sum, goes_on(i));
        });
  } else {
    const auto place_of = [&](int64_t i) PSM_ALWAYS_INLINE { return runs.table[targets[i]]; };
    for_each_entry<Length::any, 1>(picked, runs, place_of,
                                   [&](int64_t i, char* to) PSM_ALWAYS_INLINE {
                                     adder.accumulate(runs.list[picked.positions[i]], totals);
                                     if (targets[i] != targets[i + 1]) adder.flush(totals, to);
                                   });
  }
}

template <class T, int N>
void accumulate_runs(const Adder<T, N> adder, const Picked picked, const Runs runs) {
  for_each_entry<N == 1 ? Length::word : Length::any, N == 1 ? 8 : 2>(
      picked, runs, [&](int64_t i) PSM_ALWAYS_INLINE { return runs.table[picked.targets[i]]; },
      [&](int64_t i, char* totals)
          PSM_ALWAYS_INLINE { adder.accumulate(runs.list[picked.positions[i]], totals); });
}

// A total of zero would change nothing, and may be that of a slice which must not be touched.
template <class T, int N>
void flush_runs(const Adder<T, N> adder, int64_t low, int64_t high, const Runs runs, Rows totals) {
  for (int64_t target = low; target < high; ++target) {
    if (!adder.is_zero(totals[target])) adder.flush(totals[target], runs.table[target]);
  }
}

}  // namespace

void add_sorted(const Indexing& job, const Picked& picked, const Runs& runs, void* totals) {
  dispatch_adder(job, runs.bytes, [&](const auto& adder) {
    add_runs(adder, picked, runs, static_cast<char*>(totals));
  });
}

void add_to_totals(const Indexing& job, const Picked& picked, const Runs& runs) {
  dispatch_adder(job, runs.bytes, [&](const auto& adder) { accumulate_runs(adder, picked, runs); });
}

void add_totals(const Indexing& job, int64_t low, int64_t high, const Runs& runs, Rows totals) {
  dispatch_adder(job, runs.bytes,
                 [&](const auto& adder) { flush_runs(adder, low, high, runs, totals); });
}

}  // namespace psm::cpu::PSM_ISA
