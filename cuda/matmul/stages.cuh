// How a stage of an operand gets into shared memory, and how it is laid out there.
//
// A line is one row of a or one column of b, over the depth of a stage. Each loader pads its layout
// so that a warp reads a fragment from different banks, and all give the products the same words:
// which one is used does not affect a bit.
#pragma once

#include "cuda/matmul/units.cuh"
#include "cuda/matmul/work.cuh"

namespace psm::gpu {

// The words of a line that one slice of warps takes from a stage: two steps of a tensor core.
constexpr int kSliceWords = 16;

template <class T>
constexpr int kWordTerms = sizeof(Word<T>) / sizeof(T);

enum class Loading { by_words, vectors_along_depth, vectors_along_side };

struct Input {
  Input(const Contraction& job, Operand x)
      : data(job.data[x]),
        term_stride(job.depth.inner().strides[x]),
        runs_along_depth(job.runs_along_depth(x)),
        sign(job.conjugate[x] ? INT32_MIN : 0) {}

  template <class W>
  __device__ W conjugated(W x) const {
    if constexpr (std::is_same_v<W, Complex<float>>) {
      x.imag = __int_as_float(__float_as_int(x.imag) ^ sign);
    } else if constexpr (is_complex<W>) {
      x.imag = __hiloint2double(__double2hiint(x.imag) ^ sign, __double2loint(x.imag));
    }
    return x;
  }

  const void* data;
  int64_t term_stride;
  bool runs_along_depth;
  int32_t sign;
};

// Keeps the compiler from holding an address as an offset, to which it adds the base at every use.
template <class T>
__device__ const T* held(const T* pointer) {
  asm("" : "+l"(pointer));
  return pointer;
}

// For any strides and alignment. A thread copies the same word of several lines, and its neighbours
// take the next words or the next lines, whichever way the operand runs.
template <class T, Operand kOperand, int kLines, int kSlices, int kThreads>
class WordLoader {
  using W = Word<T>;
  static constexpr int kSpacing = kThreads / kSliceWords, kCount = kLines / kSpacing;
  static_assert(kLines % kSpacing == 0, "every thread copies the same number of words");

 public:
  static constexpr int kLineGrain = 1;

  struct Stage {
    __device__ W read(int line, int slice, int t, int j) const {
      return words[line][slice * kSliceWords + slot(t, j)].at[0];
    }
    Vector<W, 1> words[kLines][kSlices * kSliceWords + (sizeof(W) == 4 ? 4 : 1)];
  };

  __device__ WordLoader(const Input& input, const int64_t* line_offsets)
      : line_(input.runs_along_depth ? threadIdx.x / kSliceWords : threadIdx.x % kSpacing),
        word_(input.runs_along_depth ? threadIdx.x % kSliceWords : threadIdx.x / kSpacing) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      starts_[i] = held(static_cast<const T*>(input.data) + line_offsets[line_ + i * kSpacing]);
    }
  }

  // Prepares to copy from depth `begin`, which is at `start` and has `remaining` terms after it.
  __device__ void find(const Walks& walks, int64_t begin, Position, int remaining) {
#pragma unroll
    for (int s = 0; s < kSlices; ++s) {
#pragma unroll
      for (int h = 0; h < kWordTerms<T>; ++h) {
        const int at = term(s, h);
        offsets_[s][h] = walks.find(walks.depth, at < remaining ? begin + at : 0).in[kOperand];
      }
    }
  }

  __device__ void copy(Stage& stage, int remaining) const {
#pragma unroll
    for (int s = 0; s < kSlices; ++s) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        W* to = stage.words[line_ + i * kSpacing][s * kSliceWords + slot(word_ % 4, word_ / 4)].at;
        if constexpr (is_16_bit_float<T>) {  // Too small for an asynchronous copy.
          const auto half = [&](int h) -> uint32_t {
            return term(s, h) < remaining ? __ldg(&starts_[i][offsets_[s][h]].bits) : 0;
          };
          if (remaining > 0) *to = half(0) | half(1) << 16;
        } else {
          start_copy(to, starts_[i] + offsets_[s][0], remaining > 0, term(s, 0) < remaining);
        }
      }
    }
  }

 private:
  // Where word 4j + t of a slice is kept.
  __device__ static constexpr int slot(int t, int j) {
    constexpr int run = sizeof(W) == 4 ? 1 : 32 / sizeof(W);
    return j / run * 4 * run + t * run + j % run;
  }
  __device__ int term(int slice, int half) const {
    return (slice * kSliceWords + word_) * kWordTerms<T> + half;
  }

  int line_, word_;
  const T* starts_[kCount];
  int64_t offsets_[kSlices][kWordTerms<T>];
};

// For an operand of whole, aligned vectors, whose terms are evenly spaced within a stage. It keeps
// its order, and bypasses the L1 cache, which the products' own reads would otherwise wait for.
template <class T, Operand kOperand, int kLines, int kSlices, int kThreads, bool kAlongDepth>
class VectorLoader {
  static constexpr int N = kVectorLength<T>, kTerms = kSlices * kSliceWords * kWordTerms<T>;
  static constexpr int kRows = kAlongDepth ? kLines : kTerms;
  static constexpr int kRowVectors = (kAlongDepth ? kTerms : kLines) / N;
  static constexpr int kPadding = kAlongDepth ? 4 * kWordTerms<T> : sizeof(T) == 2 ? N : 2 * N;
  static constexpr int kSpacing = kThreads / kRowVectors, kCount = kRows / kSpacing;
  static_assert(kThreads % kRowVectors == 0 && kRows % kSpacing == 0,
                "every thread copies the same vector of as many rows");

 public:
  static constexpr int kLineGrain = kAlongDepth ? 1 : N;

  struct Stage {
    __device__ Word<T> read(int line, int slice, int t, int j) const {
      const int term = (slice * kSliceWords + 4 * j + t) * kWordTerms<T>;
      if constexpr (is_16_bit_float<T> && !kAlongDepth) {
        return rows[term][line].bits | rows[term + 1][line].bits << 16;
      } else {
        const T& first = kAlongDepth ? rows[line][term] : rows[term][line];
        return reinterpret_cast<const Vector<Word<T>, 1>&>(first).at[0];
      }
    }
    alignas(kVectorBytes) T rows[kRows][kRowVectors * N + kPadding];
  };

  __device__ VectorLoader(const Input& input, const int64_t* line_offsets) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int64_t offset = line_offsets[kAlongDepth ? row(i) : column()];
      starts_[i] = held(static_cast<const T*>(input.data) + offset + term(i) * input.term_stride);
    }
  }

  __device__ void find(const Walks&, int64_t, Position start, int) { offset_ = start.in[kOperand]; }

  __device__ void copy(Stage& stage, int remaining) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      // Slices serve a product with one tile, so nothing is read twice.
      start_copy<(kSlices > 1)>(reinterpret_cast<uint4*>(&stage.rows[row(i)][column()]),
                                starts_[i] + offset_, remaining > 0, term(i) < remaining);
    }
  }

 private:
  __device__ static int row(int i) { return threadIdx.x / kRowVectors + i * kSpacing; }
  __device__ static int column() { return threadIdx.x % kRowVectors * N; }
  __device__ static int term(int i) { return kAlongDepth ? column() : row(i); }

  const T* starts_[kCount];
  int64_t offset_;
};

template <class T, Operand kOperand, Loading kLoading, int kLines, int kSlices, int kThreads>
using Loader = std::conditional_t<
    kLoading == Loading::by_words, WordLoader<T, kOperand, kLines, kSlices, kThreads>,
    VectorLoader<T, kOperand, kLines, kSlices, kThreads, kLoading == Loading::vectors_along_depth>>;

}  // namespace psm::gpu
