// The host as a Queue: every call is done when it returns.
#include "core/nonzeros.h"
#include "core/strided_jobs.h"
#include "cpu/host.h"
#include "cpu/memory.h"
#include "cpu/pool.h"
#include "cpu/structure.h"

namespace psm {
namespace {

class HostQueue final : public Queue {
 public:
  HostQueue() : Queue(PSM_CPU) {}

  Buffer allocate(int64_t bytes) override { return cpu::allocate(bytes); }
  void upload(const void* host, void* to, int64_t bytes) override {
    cpu::copy_bytes(host, to, bytes);
  }
  void download(const void* from, void* host, int64_t bytes) override {
    cpu::copy_bytes(from, host, bytes);
  }
  void convert(const Conversion& job) override { cpu::convert(job); }
  void gather(const void* from, const int64_t* index, int64_t count, int item_size,
              void* to) override {
    cpu::gather(from, index, count, item_size, to);
  }

  Nonzeros locate(const uint8_t* flags, int64_t count, int64_t width, const Dense& x) override {
    return cpu::locate(flags, count, width, x);
  }
  Faults check(const Structure& structure) override { return cpu::check(structure); }
  Buffer expand(const int64_t* offsets, int64_t rows, int64_t nnz) override {
    return cpu::expand({PSM_CSR, rows, 0, nnz, {offsets, true}, {}});
  }
  Compressed compress(const Structure& coo) override { return cpu::compress(coo); }
  std::unique_ptr<Plan> plan(const Structure& csr, bool reused) override {
    return cpu::plan(csr, reused);
  }
  Buffer pack(const SparseOperand& a, psm_dtype dtype) override { return cpu::pack(a, dtype); }

  void matmul(const Contraction& job) override { cpu::matmul(job); }
  void spmm(const SparseOperand& a, const Product& job) override { cpu::spmm(a, job); }
  void sddmm(const SparseOperand& a, const Sampling& job) override { cpu::sddmm(a, job); }

  Cut cut(const Reduction& job) const override { return cpu::cut(job); }
  void reduce(const Reduction& job) override { cpu::reduce(job); }
  int64_t first_outside(Indices index, int64_t count, int64_t lowest, int64_t extent) override {
    return cpu::first_outside(index, count, lowest, extent);
  }
  int64_t index(const Indexing& job) override {
    const int64_t fault =
        job.is_checked ? -1 : first_outside(job.index, job.count, job.lowest, job.extent);
    if (fault < 0) cpu::index(job);
    return fault;
  }
};

// Never destroyed, since other threads may still be calling while the process exits.
HostQueue* const kHostQueue = new HostQueue;

}  // namespace

Queue& host_queue() { return *kHostQueue; }

void host_parallel_for(int64_t pieces, const std::function<void(int64_t)>& body) {
  cpu::parallel_for(pieces, body);
}

}  // namespace psm
