// Dense reductions of one block. Lanes span the terms of a row, or neighbouring columns. Short rows
// would waste most of their time joining lanes, so a vector's worth of rows does that together.
#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {
namespace {

// A reducer of core/reducers.h, on vectors of at most MaxLanes.
template <class Reducer, int MaxLanes>
struct Lanes {
  using Term = typename Reducer::Term;
  using Total = typename Reducer::Total;
  using L = std::conditional_t<is_complex<Total>, Lane<Total>, Total>;
  using S = std::conditional_t<is_complex<Term>, L,
                               std::conditional_t<std::is_same_v<Term, Bool>, uint8_t, Term>>;
  static constexpr int P = kParts<Total>;
  static constexpr int N = kLanes<L> < MaxLanes ? kLanes<L> : MaxLanes;
  static constexpr int kTerms = N / P, kBytes = N * sizeof(S);  // Of one load.
  using V = Vector<L, N>;
  // Lane numbers, for permute().
  using Sources = decltype(V{} < V{});
  using Source = std::remove_cvref_t<decltype(Sources{}[0])>;

  PSM_INLINE static Sources numbers() { return Sources(lane_numbers<Source, N>()); }

  PSM_INLINE static V identity() {
    if constexpr (P == 1) {
      return splat<N>(Reducer::identity());
    } else {
      return alternate<N>(Reducer::identity().real, L{});
    }
  }

  PSM_INLINE static V join(V x, V y) {
    if constexpr (P == 2 && Reducer::kJoin == Join::multiply) {
      const V straight = shuffle<N, [](int i) { return i & ~1; }>(x, x) * y;
      const V crossed = shuffle<N, [](int i) { return i | 1; }>(x, x) * swap_pairs<N>(y);
      return shuffle<N, [](int i) { return i % 2 * N + i; }>(straight - crossed,
                                                             straight + crossed);
    } else {
      return Reducer::join(x, y);
    }
  }

  template <class Loaded>
  PSM_INLINE V keys(Loaded terms) const {
    if constexpr (std::is_same_v<Term, Bool>) terms = terms > 1 ? 1 : terms;
    return reducer.key(convert_lanes<L, N>(terms));
  }

  PSM_INLINE V whole(const char* from) const { return keys(load_unaligned<N, S>(from)); }

  // The first `terms`; the other lanes hold anything.
  PSM_INLINE V first(const char* from, int terms) const {
    return keys(load_first<N>(reinterpret_cast<const S*>(from), terms * P));
  }

  // The first `terms`, followed by the identity.
  PSM_INLINE V padded(const char* from, int terms) const {
    if constexpr (Reducer::kJoin == Join::add) return first(from, terms);
    return lane_numbers<L, N>() < static_cast<L>(terms * P) ? first(from, terms) : identity();
  }

  template <int Run, class VectorOf>
  PSM_INLINE static V join_lanes(const VectorOf& vector_of) {
    return join_runs<N, P, Run>(vector_of, [](V x, V y) PSM_ALWAYS_INLINE { return join(x, y); });
  }

  const Reducer reducer;
};

// Joins load(i) for each i below kReduceLoads.
template <class R, class Load>
PSM_INLINE auto join_loads(const Load& load) {
  static_assert(kReduceLoads == 4);
  return R::join(R::join(load(0), load(1)), R::join(load(2), load(3)));
}

// Rows whose lanes are joined together. More would not fit in the registers.
constexpr int kMaxRowLanes = 16;

// Takes the adjacent rows of a few terms that whole loads can reach, and returns how many. Each
// load holds several, which are moved apart to a pitch that is a power of two.
template <class R, int Pitch = 2>
PSM_INLINE int64_t total_tiny_rows(const R& lanes, const ReduceTask& task) {
  if constexpr (Pitch >= R::kTerms) {
    return 0;
  } else {
    if (task.terms > Pitch) return total_tiny_rows<R, 2 * Pitch>(lanes, task);
    using Sources = typename R::Sources;
    const Sources numbers = R::numbers();
    const Sources place = numbers % (Pitch * R::P);
    const typename R::Source length = task.terms * R::P;
    const Sources sources = numbers / (Pitch * R::P) * length + place;
    const int64_t step = R::kTerms / Pitch * task.batch_stride;
    const char* from = task.from;
    int64_t row = 0;
    for (; row + 2 * R::kTerms <= task.batch; row += R::kTerms) {
      write(static_cast<typename R::Total*>(task.totals) + row,
            R::template join_lanes<Pitch>([&](int) PSM_ALWAYS_INLINE {
              prefetch_line(from + task.lead);
              const auto terms = permute(lanes.whole(from), sources);
              from += step;
              return place < length ? terms : R::identity();
            }));
    }
    return row;
  }
}

// Joins as many of R's `loads` as make whole groups of full vectors, and returns how many.
// Only the "max" of narrow integers has more lanes than a row may, and any order suits it. Where a
// byte settles the row, all of the loads count as joined.
template <class Reducer, class R>
PSM_INLINE int64_t join_wide(const R& lanes, const char* from, int64_t loads, int64_t lead,
                             typename R::V& total) {
  using W = Lanes<Reducer, kVectorBytes>;
  constexpr int kPieces = W::N / R::N, kGroup = kReduceLoads * kPieces;
  constexpr bool kSettles = std::is_same_v<typename R::Total, uint8_t>;
  if ((kPieces == 1 && !kSettles) || loads < kGroup) return 0;
  const W wide{lanes.reducer};
  typename W::V all = W::identity();
  int64_t joined = loads / kGroup * kGroup;
  for (int64_t i = 0; i < loads / kGroup; ++i, from += kReduceLoads * W::kBytes) {
    all = W::join(all, join_loads<W>([&](int j) PSM_ALWAYS_INLINE {
                    if (j * W::kBytes % kLineBytes == 0) prefetch_line(from + j * W::kBytes + lead);
                    return wide.whole(from + j * W::kBytes);
                  }));
    if constexpr (kSettles) {
      if (has_set_bit(all >= settling_key(wide.reducer.to, wide.reducer.flip))) {
        joined = loads;
        break;
      }
    }
  }
  typename R::V pieces[kPieces];
  write(pieces, all);
  for (const auto& piece : pieces) total = R::join(total, piece);
  return joined;
}

template <class Reducer>
void total_rows(const Reducer& reducer, const ReduceTask task) {
  using R = Lanes<Reducer, kMaxRowLanes>;
  using V = typename R::V;
  const R lanes{reducer};
  const int64_t whole = task.terms / R::kTerms;
  const int rest = task.terms % R::kTerms;
  const bool adjacent = task.batch_stride == task.terms * task.term_stride;
  const int64_t done = adjacent ? total_tiny_rows(lanes, task) : 0;
  char* totals = static_cast<char*>(task.totals) + done * sizeof(typename R::Total);
  const char* from = task.from + done * task.batch_stride;
  int64_t left = task.batch - done;
  for (; task.terms <= R::kTerms && left >= R::kTerms; left -= R::kTerms, totals += sizeof(V)) {
    write(totals, R::template join_lanes<R::kTerms>([&](int) PSM_ALWAYS_INLINE {
            prefetch_line(from + task.lead);
            const V terms = lanes.padded(from, task.terms);
            from += task.batch_stride;
            return terms;
          }));
  }
  for (; left > 0; left -= R::kTerms, totals += sizeof(V)) {
    V rows[R::kTerms];
    for (int row = 0; row < R::kTerms; ++row) {
      V total = R::identity();
      if (row < left) {
        const int64_t taken = join_wide<Reducer>(lanes, from, whole, task.lead, total);
        const char* term = from + taken * R::kBytes;
        const auto at = [&](int i) PSM_ALWAYS_INLINE {
          if (i * R::kBytes % kLineBytes == 0) prefetch_line(term + i * R::kBytes + task.lead);
          return lanes.whole(term + i * R::kBytes);
        };
        for (int64_t i = 0; i < (whole - taken) / kReduceLoads;
             ++i, term += kReduceLoads * R::kBytes) {
          total = R::join(total, join_loads<R>(at));
        }
        for (int i = 0; i < (whole - taken) % kReduceLoads; ++i, term += R::kBytes) {
          total = R::join(total, at(0));
        }
        prefetch_line(term + task.lead);
        if (rest > 0) total = R::join(total, lanes.padded(term, rest));
        from += task.batch_stride;
      }
      rows[row] = total;
    }
    write(totals,
          R::template join_lanes<R::kTerms>([&](int row) PSM_ALWAYS_INLINE { return rows[row]; }));
  }
}

// Columns that fit in one vector, whose totals then stay in a register. If their rows are adjacent,
// a vector takes as many abreast as fit, rounded down to a power of two.
template <class R>
PSM_INLINE void total_narrow_columns(const R& lanes, const ReduceTask& task) {
  const bool adjacent = task.term_stride == task.width * int64_t{sizeof(typename R::Term)};
  int abreast = 1;
  while (adjacent && 2 * abreast * task.width <= R::kTerms && abreast < task.terms) abreast *= 2;
  const int width = task.width, rest = task.terms % abreast;
  const int64_t loads = task.terms / abreast, stride = task.term_stride * abreast;
  auto* totals = static_cast<typename R::Total*>(task.totals);
  for (int64_t member = 0; member < task.batch; ++member, totals += width) {
    const char* from = task.from + member * task.batch_stride;
    const auto at = [&](int i) PSM_ALWAYS_INLINE {
      prefetch_line(from + i * stride + task.lead);
      return lanes.first(from + i * stride, abreast * width);
    };
    typename R::V total = R::identity();
    int64_t left = loads;
    for (; left >= kReduceLoads; left -= kReduceLoads, from += kReduceLoads * stride) {
      total = R::join(total, join_loads<R>(at));
    }
    for (; left > 0; --left, from += stride) total = R::join(total, at(0));
    if (rest > 0) total = R::join(total, lanes.padded(from, rest * width));
    for (int half = abreast / 2; half > 0; half /= 2) {
      const auto shift = static_cast<typename R::Source>(half * width * R::P);
      total = R::join(total, permute(total, R::numbers() + shift));
    }
    write(totals, total);
  }
}

// The last vector of a row of totals runs into the next row, which is written only afterwards.
template <class Reducer>
void total_columns(const Reducer& reducer, const ReduceTask task) {
  using R = Lanes<Reducer, kVectorBytes>;
  using V = typename R::V;
  const R lanes{reducer};
  if (task.width < R::kTerms) return total_narrow_columns(lanes, task);
  const int64_t whole = task.width / R::kTerms, stride = task.term_stride;
  const int rest = task.width % R::kTerms;
  for (int64_t member = 0; member < task.batch; ++member) {
    for (int64_t first = 0; first < task.terms; first += kReduceLoads) {
      const int64_t left = task.terms - first;
      const int64_t lead = left > task.last_terms ? task.lead : task.last_lead;
      const char* from = task.from + member * task.batch_stride + first * stride;
      auto* totals = static_cast<typename R::Total*>(task.totals) + member * task.width;
      const auto add_vector = [&](const auto& load, bool fetches = true) PSM_ALWAYS_INLINE {
        const auto at = [&](int i) PSM_ALWAYS_INLINE {
          if (fetches) prefetch_line(from + i * stride + lead);
          return load(from + i * stride);
        };
        V total = left >= kReduceLoads ? join_loads<R>(at) : at(0);
        for (int i = 1; left < kReduceLoads && i < left; ++i) total = R::join(total, at(i));
        write(totals, first > 0 ? R::join(read<V>(totals), total) : total);
      };
      const auto add_whole = [&](bool fetches) PSM_ALWAYS_INLINE {
        add_vector([&](const char* terms) PSM_ALWAYS_INLINE { return lanes.whole(terms); },
                   fetches);
        from += R::kBytes, totals += R::kTerms;
      };
      int64_t i = 0;
      // Narrower vectors would ask for each line twice.
      for (; kVectorBytes < kLineBytes && left >= kReduceLoads && i + 2 <= whole; i += 2) {
        add_whole(true), add_whole(false);
      }
      for (; i < whole; ++i) add_whole(true);
      if (rest == 0) continue;
      add_vector([&](const char* terms) PSM_ALWAYS_INLINE { return lanes.first(terms, rest); });
    }
  }
}

}  // namespace

void reduce_rows(const Combination& how, const ReduceTask& task) {
  dispatch_combination(how, [&](const auto& reducer) { total_rows(reducer, task); });
}

void reduce_columns(const Combination& how, const ReduceTask& task) {
  dispatch_combination(how, [&](const auto& reducer) { total_columns(reducer, task); });
}

}  // namespace psm::cpu::PSM_ISA
