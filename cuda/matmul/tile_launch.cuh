// Launches the tiled kernel in a given shape, with the best loaders that the operands allow.
#pragma once

#include "cuda/matmul/tiles.cuh"

namespace psm::gpu {

// Integers and complex64 compute for so long per word that copying words one by one is hidden.
template <class T>
constexpr bool kGainsFromVectors = !std::is_integral_v<T> && !std::is_same_v<T, Complex<float>>;

// Products as large as a cube of this side, and as high and wide, repay an aligned copy; float32
// gains the least from it.
template <class T>
constexpr int64_t kLeastRealignedSide = std::is_same_v<T, float> ? 896
                                        : sizeof(T) == 2         ? 256
                                                                 : 640;

// Over a depth up to this, a block is so brief that starting early gains more than balance does.
constexpr int64_t kShortDepth = 128;

template <class T, class Shape>
constexpr int kStageTerms = Shape::kSlices * kSliceWords * kWordTerms<T>;

template <class T, bool kPlain, class Shape, Loading kLoadingA, Loading kLoadingB>
void launch_tiles(StreamQueue& queue, const Contraction& given, int64_t parts) {
  using Load = Loaders<T, Shape, kLoadingA, kLoadingB>;
  constexpr int kTerms = kStageTerms<T, Shape>, kStages = kStageCount<T, Shape>;
  const Split split = split_depth(given, parts, kTerms);
  const Destination destination(queue, given, split.parts * Shape::kSlices);
  const Contraction& job = destination.job();
  const TileOrder order(job, Shape::kHeight, Shape::kWidth, split.parts);
  const int64_t run = job.depth.inner().length;
  const int64_t even_terms = job.depth.count == 1                    ? split.depth
                             : split.parts == 1 && run % kTerms == 0 ? run
                                                                     : kTerms;
  const TileWork<T> work{{job, kA},
                         {job, kB},
                         {job, split.parts * Shape::kSlices, 2},
                         order,
                         split.depth,
                         static_cast<int>(std::min(even_terms, split.depth) / kTerms),
                         job.rows.step(kOut) < job.columns.step(kOut),
                         Walks(job)};
  // A short depth leaves room for more blocks.
  const int bytes = std::min<int64_t>(kStages, split.depth / kTerms) * sizeof(typename Load::Stage);
  const auto kernel = tile_kernel<T, kPlain, Shape, Load>;
  if (bytes + sizeof(LineOffsets<Shape>) > kDefaultSharedBytes) {
    allow_shared_bytes(kernel, kStages * sizeof(typename Load::Stage));
  }
  const bool is_one_wave =
      order.count < queue.hardware.multiprocessors * kResidentBlocks<T, Shape, Load>;
  launch(queue, kernel,
         {order.count, Shape::kThreads, bytes, !is_one_wave || split.depth <= kShortDepth}, work);
  destination.finish();
}

template <class T, bool kPlain, class Shape, Loading kLoadingA>
void launch_with_vectors(StreamQueue& queue, const Contraction& job, int64_t parts) {
  using enum Loading;
  // A narrow b is a small share of the copying, and may have too few vectors to go round.
  if constexpr (Shape::kIsTall) {
    launch_tiles<T, kPlain, Shape, kLoadingA, by_words>(queue, job, parts);
  } else if (job.runs_along_depth(kB)) {
    launch_tiles<T, kPlain, Shape, kLoadingA, vectors_along_depth>(queue, job, parts);
  } else {
    launch_tiles<T, kPlain, Shape, kLoadingA, vectors_along_side>(queue, job, parts);
  }
}

template <class T, bool kPlain, class Shape>
void multiply_in_shape(StreamQueue& queue, Contraction& job, int64_t parts) {
  using enum Loading;
  if constexpr (kGainsFromVectors<T>) {
    const auto has_vectors = [&](Operand x) {
      const AxisGroup& along = job.runs_along_depth(x) ? job.depth : job.side(x);
      return has_runs(job, x, along, kVectorLength<T>) &&
             (job.depth.only(x).count == 1 ||
              job.depth.inner().length % kStageTerms<T, Shape> == 0);
    };
    const bool fits[] = {has_vectors(kA), Shape::kIsTall || has_vectors(kB)};
    constexpr double kSide = kLeastRealignedSide<T>;
    const int64_t m = job.rows.size, n = job.columns.size;
    if ((fits[kA] && fits[kB]) ||
        (std::min(m, n) >= kSide && 1.0 * m * n * job.depth.size >= kSide * kSide * kSide)) {
      const Buffer copies[] = {fits[kA] ? nullptr : realign(queue, job, kA),
                               fits[kB] ? nullptr : realign(queue, job, kB)};
      return job.runs_along_depth(kA)
                 ? launch_with_vectors<T, kPlain, Shape, vectors_along_depth>(queue, job, parts)
                 : launch_with_vectors<T, kPlain, Shape, vectors_along_side>(queue, job, parts);
    }
  }
  launch_tiles<T, kPlain, Shape, by_words, by_words>(queue, job, parts);
}

}  // namespace psm::gpu
