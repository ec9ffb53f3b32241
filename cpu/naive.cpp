// Plain single-threaded versions of the host's functions.
#include <vector>

#include "cpu/host.h"
#include "cpu/memory.h"

namespace psm {
const char* instruction_set() { return "baseline"; }
}  // namespace psm
namespace psm::cpu {
namespace {
template <class F>
void each_entry(const Structure& s, F f) {
  if (s.format == PSM_COO) {
    for (int64_t e = 0; e < s.nnz; ++e) f(e, s.major[e], s.minor[e]);
    return;
  }
  for (int64_t i = 0; i < s.major_extent(); ++i)
    for (int64_t e = s.major[i]; e < s.major[i + 1]; ++e)
      s.format == PSM_CSR ? f(e, i, s.minor[e]) : f(e, s.minor[e], i);
}
struct NoPlan : Plan {
  int64_t bytes() const override { return 0; }
};
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t,
                                std::conditional_t<is_complex<T>, Complex<double>, double>>;
}  // namespace

void copy_bytes(const void* from, void* to, int64_t bytes) { memcpy(to, from, bytes); }
void convert(const Conversion& j) {
  int64_t count = 1;
  for (int a = 0; a < j.ndim; ++a) count *= j.shape[a];
  dispatch_type(j.from.dtype, [&]<class F>(F) {
    dispatch_type(j.to.dtype, [&]<class T>(T) {
      const int z = j.ndim - 1;
      for (int64_t i = 0; i < count / j.shape[z]; ++i) {
        char *f = j.from.data, *t = j.to.data;
        for (int64_t a = z - 1, r = i; a >= 0; r /= j.shape[a--])
          f += r % j.shape[a] * j.from.strides[a], t += r % j.shape[a] * j.to.strides[a];
        for (int64_t c = 0; c < j.shape[z]; ++c, f += j.from.strides[z], t += j.to.strides[z]) {
          F x;
          memcpy(&x, f, sizeof x);
          T y = cast<T>(j.from.byte_swapped ? swap_bytes(x) : x);
          if (j.conjugate) y = conjugate(y);
          if (j.to.byte_swapped) y = swap_bytes(y);
          memcpy(t, &y, sizeof y);
        }
      }
    });
  });
}
void gather(const void* from, const int64_t* index, int64_t count, int size, void* to) {
  for (int64_t i = 0; i < count; ++i)
    memcpy((char*)to + i * size, (const char*)from + index[i] * size, size);
}
Faults check(const Structure& s) {
  Faults f;
  for (int64_t e = s.nnz; e--;) {
    if (s.minor[e] < 0 || s.minor[e] >= s.minor_extent()) f.minor = e;
    if (s.format == PSM_COO && (s.major[e] < 0 || s.major[e] >= s.rows)) f.major = e;
  }
  if (s.format != PSM_COO)
    for (int64_t m = s.major_extent(), i = m; i >= 0; --i)
      if ((i ? s.major[i] < s.major[i - 1] : s.major[0] != 0) || (i == m && s.major[i] != s.nnz))
        f.major = i;
  return f;
}
Buffer expand(const int64_t* offsets, int64_t rows, int64_t nnz) {
  Buffer r = allocate(nnz * 4);
  for (int64_t i = 0; i < rows; ++i)
    for (int64_t e = offsets[i]; e < offsets[i + 1]; ++e) r->as<int32_t>()[e] = i;
  return r;
}
Compressed compress(const Structure& s) {
  Compressed c{allocate(s.rows * 8 + 8), allocate(s.nnz * 4), allocate(s.nnz * 8)};
  std::vector<int64_t> at(s.rows + 1);
  for (int64_t e = 0; e < s.nnz; ++e) ++at[s.major[e] + 1];
  for (int64_t i = 0; i < s.rows; ++i) at[i + 1] += at[i];
  memcpy(c.offsets->data, at.data(), s.rows * 8 + 8);
  for (int64_t e = 0; e < s.nnz; ++e) {
    const int64_t slot = at[s.major[e]]++;
    c.columns->as<int32_t>()[slot] = s.minor[e];
    c.entries->as<int64_t>()[slot] = e;
  }
  return c;
}
std::unique_ptr<Plan> plan(const Structure&, bool) { return std::make_unique<NoPlan>(); }
Buffer pack(const SparseOperand&, psm_dtype) { return nullptr; }

void spmm(const SparseOperand& a, const Product& j) {
  dispatch_kernel_type(j.dtype, [&]<class T>(T) {
    using W = Wide<T>;
    using A = Accumulator<T>;
    std::vector<W> sums(a.structure.rows * j.n);
    std::vector<int64_t> counts(a.structure.rows);
    const Ordering o = j.ordering;
    each_entry(a.structure, [&](int64_t e, int64_t r, int64_t c) {
      for (int64_t x = 0; x < j.n; ++x) {
        W p = cast<W>(((const T*)a.values)[e]) *
              cast<W>(((T*)j.b.data)[c * j.b.row_stride + x * j.b.column_stride]);
        W& s = sums[r * j.n + x];
        if (j.reduce < PSM_MAX) {
          s = s + p;
        } else if constexpr (std::is_integral_v<T>) {
          if (!counts[r] || T((p << o.shift) ^ o.flip) > T((s << o.shift) ^ o.flip)) s = p;
        } else if constexpr (!is_complex<T>) {
          if (!counts[r] || p != p || (o.reversed ? p < s : p > s)) s = p;
        }
      }
      ++counts[r];
    });
    for (int64_t r = 0; r < a.structure.rows; ++r)
      for (int64_t x = 0; x < j.n; ++x) {
        W w = sums[r * j.n + x];
        if (j.reduce == PSM_MEAN && counts[r]) w = w * cast<W>(1.0 / counts[r]);
        A s = cast<A>(w);
        T& out = ((T*)j.out.data)[r * j.out.row_stride + x * j.out.column_stride];
        if (!equals(j.alpha, 1)) s = s * accumulator_value<T>(j.alpha);
        if (!equals(j.beta, 0))
          s = s + (equals(j.beta, 1) ? cast<A>(out) : cast<A>(out) * accumulator_value<T>(j.beta));
        out = cast<T>(s);
      }
  });
}
void sddmm(const SparseOperand& a, const Sampling& j) {
  dispatch_kernel_type(j.dtype, [&]<class T>(T) {
    using W = Wide<T>;
    each_entry(a.structure, [&](int64_t e, int64_t r, int64_t c) {
      W s{};
      for (int64_t x = 0; x < j.n; ++x)
        s = s + cast<W>(((T*)j.x.data)[r * j.x.row_stride + x * j.x.column_stride]) *
                    cast<W>(((T*)j.y.data)[c * j.y.row_stride + x * j.y.column_stride]);
      ((T*)j.out)[a.entries ? a.entries[e] : e] = cast<T>(s);
    });
  });
}
}  // namespace psm::cpu
