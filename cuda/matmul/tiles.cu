// Chooses the shape of the tiles, and how to split the depth, by an estimate of the time that the
// busiest multiprocessor takes. Costs count multiplications.
#include <cmath>

#include "cuda/matmul/tile_launch.cuh"

namespace psm::gpu {
namespace {

using Large = TileShape<By<2, 2>, By<4, 4>>;    // 128 x 64
using Medium = TileShape<By<2, 2>, By<2, 4>>;   // 64 x 64
using Lesser = TileShape<By<2, 2>, By<2, 2>>;   // 64 x 32
using Small = TileShape<By<2, 2>, By<1, 2>>;    // 32 x 32
using Tiny = TileShape<By<1, 1>, By<1, 2>>;     // 16 x 16
using Deep = TileShape<By<1, 1>, By<1, 2>, 4>;  // 16 x 16, four times along the depth
using Narrow = TileShape<By<4, 1>, By<2, 2>>;   // 128 x 16
using Tall = TileShape<By<4, 1>, By<2, 4>>;     // 128 x 32

// Bringing a byte to shared memory.
constexpr double kByteCost = 5;
// Starting a tile and storing it take as long as this many terms.
constexpr double kOverheadTerms = 32;
// A multiprocessor idles as if this many of its warps were always waiting. With kBusyWarps, it
// idles too little to repay a further split.
constexpr double kIdleWarps = 1.5;
constexpr int kBusyWarps = 8;
// The kernel that adds up the parts, and each partial result that it reads.
constexpr double kMergeCost = 6e5, kPartialCost = 50;

template <class T, bool kPlain>
class Choice {
 public:
  Choice(const Device& device, const Contraction& job) : device_(device), job_(job) {}

  // The first shape must fit in every GPU's shared memory.
  template <class Shape>
  void consider() {
    if (Shape::kIsTall && job_.columns.size > Shape::kWidth) return;
    if (multiply_ && kStageCount<T, Shape> * kStageBytes<T, Shape> * 3 / 2 > device_.shared_bytes)
      return;
    constexpr int kWarps = Shape::kThreads / kWarp;
    const int64_t tiles = TileOrder(job_, Shape::kHeight, Shape::kWidth, 1).count;
    const int64_t most_parts = std::max<int64_t>(job_.depth.size / (2 * kStageTerms<T, Shape>), 1);
    for (int64_t blocks = 0; blocks * kWarps <= kBusyWarps; blocks += std::max(4 / kWarps, 1)) {
      const int64_t parts =
          std::clamp<int64_t>(blocks * device_.multiprocessors / tiles, 1, most_parts);
      const double cost = cost_of<Shape>(tiles, parts);
      if (cost < cost_)
        cost_ = cost, parts_ = parts, multiply_ = multiply_in_shape<T, kPlain, Shape>;
    }
  }

  void run(StreamQueue& queue) { multiply_(queue, job_, parts_); }

 private:
  template <class Shape>
  double cost_of(int64_t tiles, int64_t parts) const {
    constexpr double kTermCost = Shape::kHeight * Shape::kWidth * (is_complex<T> ? 4 : 1) +
                                 kByteCost * sizeof(T) * Shape::kLines;
    const double blocks = divide_up(tiles * parts, device_.multiprocessors);
    const double terms = 1.0 * job_.depth.size / parts + kOverheadTerms * Shape::kSlices;
    const double multiplying = (blocks + kIdleWarps * kWarp / Shape::kThreads) * terms * kTermCost;
    if (parts * Shape::kSlices == 1) return multiplying;
    const double partials =
        1.0 * job_.batch.size * job_.rows.size * job_.columns.size * parts * Shape::kSlices;
    return multiplying + kMergeCost + kPartialCost * partials / device_.multiprocessors;
  }

  const Device& device_;
  Contraction job_;
  double cost_ = INFINITY;
  int64_t parts_ = 1;
  void (*multiply_)(StreamQueue&, Contraction&, int64_t) = nullptr;
};

// Each type gets the shapes that its sums leave registers for, and that it gains from.
template <class T, bool kPlain>
void choose(StreamQueue& queue, const Contraction& job) {
  Choice<T, kPlain> choice(queue.hardware, job);
  choice.template consider<Small>();
  choice.template consider<Tiny>();
  choice.template consider<Deep>();
  choice.template consider<Narrow>();
  if constexpr (sizeof(T) > 2 && sizeof(T) < 16) choice.template consider<Lesser>();
  if constexpr (sizeof(T) <= 4 || std::is_same_v<T, double>) choice.template consider<Medium>();
  if constexpr (std::is_same_v<T, float> && !kPlain) choice.template consider<Tall>();
  if constexpr (sizeof(T) == 2 || (std::is_same_v<T, float> && kPlain))
    choice.template consider<Large>();
  choice.run(queue);
}

}  // namespace

void multiply_in_tiles(StreamQueue& queue, const Contraction& job) {
  dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    if constexpr (std::is_same_v<T, float> || std::is_same_v<T, Complex<float>>) {
      if (!abilities(queue.hardware).has_fast_doubles) return choose<T, true>(queue, job);
    }
    choose<T, false>(queue, job);
  });
}

}  // namespace psm::gpu
