// What a device implements. core/ checks arguments and settles layouts; a Queue only computes.
#pragma once

#include <functional>
#include <memory>

#include "core/contraction.h"
#include "core/jobs.h"
#include "core/lazy.h"

namespace psm {

// Bytes on some device, aligned to 64 and followed by at least kPadding readable ones.
struct Memory {
  static constexpr int64_t kPadding = 64;

  virtual ~Memory() = default;
  void* data = nullptr;
  int64_t bytes = 0;

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
};
using Buffer = std::shared_ptr<Memory>;

// Entries grouped by row.
struct Compressed {
  Buffer offsets;  // int64_t[rows + 1]
  Buffer columns;  // int32_t[nnz]; in any order within a row, duplicates allowed.
  Buffer entries;  // int64_t[nnz], the entry in each slot; null where that is the slot itself.
};

// What a device works out once about a pattern. It depends on neither the values nor their type.
struct Plan {
  virtual ~Plan() = default;
  virtual int64_t bytes() const = 0;

  // Whether it might be faster if the columns of each row rose, and whether it is because they do.
  bool wants_sorted_rows = false, uses_sorted_rows = false;
};

// Arrangements of a prepared matrix's values that the CPU makes when a product first needs them.
struct LateValues {
  Lazy<Buffer> tiled, striped;
};

// A checked sparse operand, already transposed and conjugated as the operation needs.
// With a plan it is CSR as in Compressed. Without, it is on the host: any format and index widths.
struct SparseOperand {
  Structure structure;
  const void* values;      // Contiguous, of the job's type, slot by slot. Null for sddmm.
  const int64_t* entries;  // As in Compressed.
  const Plan* plan;
  const Memory* packed;  // What Queue::pack made of `values`, if anything.
  const LateValues* late = nullptr;
};

// See core/strided_jobs.h.
struct Reduction;
struct Cut;
struct Indexing;
// See core/nonzeros.h.
struct Nonzeros;

// One call's access to one device. Its work runs in the order given, and may still be running
// when the Queue is gone. Pointers are to that device's memory unless they are named `host`.
class Queue {
 public:
  explicit Queue(int device) : device(device) {}
  virtual ~Queue() = default;

  const int device;

  // The result counts as written by this queue.
  virtual Buffer allocate(int64_t bytes) = 0;
  // Orders this queue after other queues' conflicting work on a buffer, and keeps the buffer's
  // memory until this queue's work is done.
  virtual void reads(const Buffer&) {}
  virtual void writes(const Buffer&) {}
  // Waits for the work given so far.
  virtual void finish() {}
  // Makes the buffers written so far safe for other threads to use before this queue is gone.
  virtual void publish() {}
  // Whether work is being recorded in a CUDA graph, to run later and any number of times.
  virtual bool capturing() const { return false; }

  // Both are done with the host's memory when they return.
  virtual void upload(const void* host, void* to, int64_t bytes) = 0;
  virtual void download(const void* from, void* host, int64_t bytes) = 0;
  virtual void convert(const Conversion& job) = 0;
  // to[i] = from[index[i]]
  virtual void gather(const void* from, const int64_t* index, int64_t count, int item_size,
                      void* to) = 0;

  // The elements of `x` whose `flags`, in a buffer of rows of `width`, are not zero.
  virtual Nonzeros locate(const uint8_t* flags, int64_t count, int64_t width, const Dense& x) = 0;
  virtual Faults check(const Structure& structure) = 0;
  // The same, for a borrowed operand of one operation. A GPU takes only compressed ones. Unless it
  // finds a fault, it makes a plan, and points `structure` to any copies that this holds.
  virtual Faults admit(Structure& structure, std::shared_ptr<const Plan>&) {
    return check(structure);
  }
  // int32_t[nnz]: the row of each slot.
  virtual Buffer expand(const int64_t* offsets, int64_t rows, int64_t nnz) = 0;
  // Groups COO entries with 32-bit indices by row, the same way on every run.
  virtual Compressed compress(const Structure& coo) = 0;
  // The same, with the columns of each row in order, for a device whose plans want that.
  virtual Compressed sort(const Structure& coo) { return compress(coo); }
  // `csr` is as in Compressed, and outlives the plan. Unless `reused`, it serves one operation.
  virtual std::unique_ptr<Plan> plan(const Structure& csr, bool reused) = 0;
  // The values of `a` in the order that its plan reads them; null if it reads them in place.
  virtual Buffer pack(const SparseOperand& a, psm_dtype dtype) = 0;

  virtual void matmul(const Contraction& job) = 0;
  virtual void spmm(const SparseOperand& a, const Product& job) = 0;
  virtual void sddmm(const SparseOperand& a, const Sampling& job) = 0;

  virtual Cut cut(const Reduction& job) const = 0;
  virtual void reduce(const Reduction& job) = 0;
  // The first position whose index is outside [lowest, extent), or -1.
  virtual int64_t first_outside(Indices index, int64_t count, int64_t lowest, int64_t extent) = 0;
  // Unless the job is checked already, gives what first_outside does, and writes only if that is
  // -1.
  virtual int64_t index(const Indexing& job) = 0;
};

// cpu/ defines these. The host's queue has no state.
Queue& host_queue();
void host_parallel_for(int64_t pieces, const std::function<void(int64_t)>& body);
void set_thread_count(int count);
int thread_count();
const char* instruction_set();

}  // namespace psm
