// One call's work on one CUDA stream. Each operation is defined in the file of its name.
#pragma once

#include "cuda/memory.h"

namespace psm::gpu {

class StreamQueue final : public Queue {
 public:
  StreamQueue(const Device& device, cudaStream_t stream);
  ~StreamQueue() override;

  const Device& hardware;
  cudaStream_t stream() const { return stream_.handle; }

  template <class T>
  Buffer allocate_for(int64_t count) {
    return allocate(count * sizeof(T));
  }
  Buffer allocate_filled(int64_t bytes, int byte);
  // Before anything that waits for the GPU.
  void refuse_capture() const;
  template <class T>
  T read(const T* from) {
    T value;
    download(from, &value, sizeof value);
    return value;
  }

  Buffer allocate(int64_t bytes) override;
  void reads(const Buffer& buffer) override { use(buffer, false); }
  void writes(const Buffer& buffer) override { use(buffer, true); }
  void finish() override;
  void publish() override;
  bool capturing() const override { return capturing_; }

  void upload(const void* host, void* to, int64_t bytes) override;
  void download(const void* from, void* host, int64_t bytes) override;
  void convert(const Conversion& job) override;
  void gather(const void* from, const int64_t* index, int64_t count, int item_size,
              void* to) override;

  Nonzeros locate(const uint8_t* flags, int64_t count, int64_t width, const Dense& x) override;
  Faults check(const Structure& structure) override;
  Faults admit(Structure& structure, std::shared_ptr<const Plan>& plan) override;
  Buffer expand(const int64_t* offsets, int64_t rows, int64_t nnz) override;
  Compressed compress(const Structure& coo) override;
  Compressed sort(const Structure& coo) override;
  std::unique_ptr<Plan> plan(const Structure& csr, bool reused) override;
  Buffer pack(const SparseOperand& a, psm_dtype dtype) override;

  void matmul(const Contraction& job) override;
  void spmm(const SparseOperand& a, const Product& job) override;
  void sddmm(const SparseOperand& a, const Sampling& job) override;

  Cut cut(const Reduction& job) const override;
  void reduce(const Reduction& job) override;
  int64_t first_outside(Indices index, int64_t count, int64_t lowest, int64_t extent) override;
  int64_t index(const Indexing& job) override;

 private:
  void use(const Buffer& buffer, bool write);

  const ScopedDevice scope_;
  Pool& pool_;
  Stream stream_;
  bool capturing_ = false;
  // What the next event will cover, or the graph will keep. Empty on the default stream.
  std::vector<Buffer> read_, written_;
};

}  // namespace psm::gpu
