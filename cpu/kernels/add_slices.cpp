// The sums of index_add. Floats are summed as doubles, so no chain is too long to be accurate.
#include "cpu/kernels/slices.h"

namespace psm::cpu::PSM_ISA {
namespace {

// old + sum. A NaN in `old` stays as it is, as it does where a sum of zero is skipped.
template <class V>
PSM_INLINE V updated(V old, V sum) {
  return old == old ? with_plain_nan(old + sum) : old;
}

// Adds a run of elements of type T, or with `kOne` a single one.
template <class T, bool kOne>
struct Adder {
  static constexpr bool kIsBool = std::is_same_v<T, Bool>;
  using S = std::conditional_t<kIsBool, uint8_t, Stored<T>>;
  using L = std::conditional_t<std::is_integral_v<S>, S, double>;
  static constexpr int N = kOne ? kParts<T> : kLanes<L>;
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
    if constexpr (kOne) return visit(0, N);
    for (int64_t i = 0; i < whole; ++i) visit(i * N, N);
    visit(whole * N, rest);
  }

  PSM_INLINE static V load_terms(const char* run, int64_t lane, int count) {
    const char* const from = run + lane * sizeof(S);
    if constexpr (!kOne) {
      if (!__builtin_constant_p(count)) {
        return convert_lanes<L, N>(load_first<N>(reinterpret_cast<const S*>(from), count));
      }
    }
    return convert_lanes<L, N>(load_unaligned<N, S>(from));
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
      return sum * real + swap_pairs<N>(sum) * alternate<N>(-imag, imag);
    } else if constexpr (N == 1 && std::is_integral_v<L>) {
      return uint64_t{sum} * real;
    } else {
      return sum * real;
    }
  }

  // to = old + alpha * sum
  PSM_INLINE void store(const char* old, char* to, int64_t lane, int count, V sum) const {
    const V before = load_terms(old, lane, count);
    const auto result = convert_lanes<Lane<S>, N>(
        std::is_integral_v<L> ? plus(before, scaled(sum)) : V(updated(before, scaled(sum))));
    to += lane * sizeof(S);
    const auto put = [&](auto bits) PSM_ALWAYS_INLINE {
      if constexpr (!kOne) {
        if (count < N) return write_first(to, bits, count * sizeof(S));
      }
      write(to, bits);
    };
    if constexpr (is_16_bit_float<S>) {
      put(round_lanes<S, N>(result));
    } else {
      put(result);
    }
  }

  PSM_INLINE void flush(char* totals, char* run) const {
    for_each_vector([&](int64_t lane, int count) PSM_ALWAYS_INLINE {
      char* const total = totals + lane * sizeof(L);
      store(run, run, lane, count, read<V>(total));
      write(total, V{});
    });
  }

  // These give the same bits as accumulate() and flush().
  PSM_INLINE void add_two(const char* first, const char* second, char* to) const {
    for_each_vector([&](int64_t lane, int count) PSM_ALWAYS_INLINE {
      const V sum = plus(V{}, load_terms(first, lane, count));
      store(to, to, lane, count, plus(sum, load_terms(second, lane, count)));
    });
  }

  PSM_INLINE void add_alone(const char* from, char* to) const {
    if constexpr (std::is_same_v<S, float>) {
      // A sum of two floats rounds alike, whether or not it passes through a double.
      using F = Vector<float, kOne ? N : 2 * N>;
      const int64_t bytes = kOne ? sizeof(F) : (whole * N + rest) * sizeof(S);
      if (!scales) {
        int64_t i = 0;
        for (; i + int64_t{sizeof(F)} <= bytes; i += sizeof(F))
          write(to + i, updated(read<F>(to + i), read<F>(from + i) + 0.0f));
        if (i == bytes) return;
        return write_first(
            to + i,
            updated(read_first<F>(to + i, bytes - i), read_first<F>(from + i, bytes - i) + 0.0f),
            bytes - i);
      }
    }
    for_each_vector([&](int64_t lane, int count) PSM_ALWAYS_INLINE {
      store(to, to, lane, count, plus(V{}, load_terms(from, lane, count)));
    });
  }

  PSM_INLINE bool is_zero(const char* totals) const {
    using Bits = std::conditional_t<kOne && std::is_integral_v<L>, L, uint64_t>;
    Bits bits = 0;
    for (size_t i = 0; i < (kOne ? 1 : whole + 1) * sizeof(V); i += sizeof bits)
      bits |= read<Bits>(totals + i);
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
    bytes == sizeof(T) ? visit(Adder<T, true>(job, bytes)) : visit(Adder<T, false>(job, bytes));
  });
}

// A wrong guess of where a sum ends would cost more than all the rest, so unfinished sums are
// stored too, aside.
template <class T>
void add_numbers(const Adder<T, true> adder, const Picked picked, const Runs runs) {
  const int64_t* const targets = picked.targets;
  char aside[sizeof(T)];
  typename Adder<T, true>::V sum{};
  const auto goes_on = [&](int64_t i) { return -uint64_t{targets[i] == targets[i + 1]}; };
  const auto place_of = [&](int64_t i) PSM_ALWAYS_INLINE {
    const auto run = reinterpret_cast<uintptr_t>(runs.table[targets[i]]);
    return reinterpret_cast<char*>(run ^ ((run ^ reinterpret_cast<uintptr_t>(aside)) & goes_on(i)));
  };
  for_each_entry<Length::word, 4>(
      picked, runs, place_of, [&](int64_t i, char* to) PSM_ALWAYS_INLINE {
        sum = adder.plus(sum, adder.load_terms(runs.list[picked.positions[i]], 0, 1));
        adder.store(runs.table[targets[i]], to, 0, 1, sum);
        sum = masked(sum, goes_on(i));
      });
}

template <class T, bool kOne>
[[gnu::noinline]] void add_runs(const Adder<T, kOne> adder, const Picked picked, const Runs runs,
                                Rows totals) {
  if constexpr (kOne && !is_complex<T>) {
    if (runs.count == 1) return add_numbers(adder, picked, runs);
  }
  // A target's first slice waits for the second, since most that repeat do so only once.
  int64_t first = 0;
  for_each_slice(picked, runs, [&](int64_t i, char* list, char* table) PSM_ALWAYS_INLINE {
    const Rows from{list, runs.list_step}, to{table, runs.table_step};
    const Rows waiting{runs.list[picked.positions[first]], runs.list_step};
    const bool ends = picked.targets[i] != picked.targets[i + 1];
    const int64_t earlier = i - first, count = runs.count;
    if (ends) first = i + 1;
    if (earlier == 0) {
      for (int64_t j = 0; ends && j < count; ++j) adder.add_alone(from[j], to[j]);
    } else if (earlier == 1 && ends) {
      for (int64_t j = 0; j < count; ++j) adder.add_two(waiting[j], from[j], to[j]);
    } else {
      for (int64_t j = 0; earlier == 1 && j < count; ++j) adder.accumulate(waiting[j], totals[j]);
      for (int64_t j = 0; j < count; ++j) adder.accumulate(from[j], totals[j]);
      for (int64_t j = 0; ends && j < count; ++j) adder.flush(totals[j], to[j]);
    }
  });
}

template <class T, bool kOne>
void accumulate_runs(const Adder<T, kOne> adder, const Picked picked, const Runs runs) {
  for_each_entry<kOne ? Length::word : Length::any, kOne ? 8 : 2>(
      picked, runs, [&](int64_t i) PSM_ALWAYS_INLINE { return runs.table[picked.targets[i]]; },
      [&](int64_t i, char* totals) PSM_ALWAYS_INLINE {
        const char* const run = runs.list[picked.positions[i]];
        adder.accumulate(run, totals);
        for (int64_t j = 1; kOne && j < runs.count; ++j) {
          adder.accumulate(run + j * runs.list_step, totals + j * runs.table_step);
        }
      });
}

// Without masked stores, all 64 are worked out and the wanted ones copied, which takes this many to
// repay.
constexpr int kMinFlushedTogether = kHasChangeLanes ? 1 : 12;

// Flushes those of 64 neighbouring numbers whose bits are set, a vector at a time.
template <class T>
PSM_INLINE void flush_numbers(const Adder<T, false>& adder, uint64_t bits, char* totals,
                              char* table) {
  using A = Adder<T, false>;
  constexpr int N = A::N;
  prefetch<64 * sizeof(T)>(table + 8 * 64 * sizeof(T));
  T results[64];
  PSM_UNROLL
  for (int i = 0; i < 64; i += N) {
    char *const total = totals + i * sizeof(typename A::L), *const place = table + i * sizeof(T);
    const auto flushed = [&](auto old) PSM_ALWAYS_INLINE {
      return convert_lanes<T, N>(
          updated(convert_lanes<typename A::L, N>(old), adder.scaled(read<typename A::V>(total))));
    };
    if constexpr (kHasChangeLanes) {
      change_lanes<Vector<T, N>>(place, bits >> i, flushed);
    } else {
      write(results + i, flushed(read<Vector<T, N>>(place)));
    }
    write(total, typename A::V{});
  }
  for (; !kHasChangeLanes && bits; bits &= bits - 1) {
    write(table + __builtin_ctzll(bits) * sizeof(T), results[__builtin_ctzll(bits)]);
  }
}

// A total of zero would change nothing, and may be that of a slice which must not be touched. The
// others are listed as bits first, since a branch on each would often be guessed wrong.
template <class T, bool kOne>
void flush_runs(const Indexing& job, const Adder<T, kOne> adder, int64_t low, int64_t high,
                const Runs runs, Rows totals) {
  for (int64_t first = low; first < high; first += 64) {
    uint64_t bits = 0;
    if (kOne && first + 64 <= high && totals.stride == sizeof(typename Adder<T, true>::V)) {
      bits = nonzero_words<sizeof(typename Adder<T, true>::V)>(totals[first]);
      if constexpr (kVectorBytes > 16 && std::is_arithmetic_v<T>) {
        if (runs.table.stride == sizeof(T) && __builtin_popcountll(bits) >= kMinFlushedTogether) {
          flush_numbers(Adder<T, false>(job, kVectorBytes), bits, totals[first], runs.table[first]);
          continue;
        }
      }
    } else {
      for (int64_t i = lesser(first + 64, high); i > first;)
        bits = 2 * bits + !adder.is_zero(totals[--i]);
    }
    for (; bits; bits &= bits - 1) {
      const int64_t target = first + __builtin_ctzll(bits);
      adder.flush(totals[target], runs.table[target]);
    }
  }
}

}  // namespace

void add_sorted(const Indexing& job, const Picked& picked, const Runs& runs, int64_t totals_stride,
                void* totals) {
  dispatch_adder(job, runs.bytes, [&](const auto& adder) {
    add_runs(adder, picked, runs, {static_cast<char*>(totals), totals_stride});
  });
}

void add_to_totals(const Indexing& job, const Picked& picked, const Runs& runs) {
  dispatch_adder(job, runs.bytes, [&](const auto& adder) { accumulate_runs(adder, picked, runs); });
}

void add_elements_to_totals(const Indexing& job, const Runs& runs) {
  dispatch_adder(job, runs.bytes, [&]<class T, bool kOne>(const Adder<T, kOne> adder) {
    if constexpr (kOne) {
      for_each_word(job, 0, job.count, runs, [&](char* list, char* totals) PSM_ALWAYS_INLINE {
        adder.accumulate(list, totals);
      });
    }
  });
}

void add_totals(const Indexing& job, int64_t low, int64_t high, const Runs& runs, Rows totals) {
  dispatch_adder(job, runs.bytes,
                 [&](const auto& adder) { flush_runs(job, adder, low, high, runs, totals); });
}

}  // namespace psm::cpu::PSM_ISA
