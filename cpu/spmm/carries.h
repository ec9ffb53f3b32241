// Float64 sums of the totals that long rows have set aside, so that no float32 chain is long.
#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "cpu/kernels.h"

namespace psm::cpu {

class Carries {
 public:
  explicit Carries(Rows totals) : totals_(totals), lanes_(totals.stride / sizeof(float)) {}

  void set_aside(uint32_t row) {
    const auto [place, fresh] = places_.try_emplace(row, sums_.size());
    if (fresh) sums_.resize(sums_.size() + lanes_);
    double* const sum = &sums_[place->second];
    float* const total = reinterpret_cast<float*>(totals_[row]);
    for (int64_t i = 0; i < lanes_; ++i) sum[i] += std::exchange(total[i], 0.0f);
  }

  void bring_back() const {
    for (const auto& [row, place] : places_) {
      float* const total = reinterpret_cast<float*>(totals_[row]);
      for (int64_t i = 0; i < lanes_; ++i)
        total[i] = static_cast<float>(sums_[place + i] + total[i]);
    }
  }

 private:
  const Rows totals_;
  const int64_t lanes_;
  std::unordered_map<uint32_t, size_t> places_;
  std::vector<double> sums_;
};

}  // namespace psm::cpu
