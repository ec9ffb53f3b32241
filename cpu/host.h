// The host's side of each Queue function; core/queue.h gives their contracts.
#pragma once

#include "core/queue.h"

namespace psm::cpu {

void copy_bytes(const void* from, void* to, int64_t bytes);
void convert(const Conversion& job);
void gather(const void* from, const int64_t* index, int64_t count, int item_size, void* to);

Nonzeros locate(const uint8_t* flags, int64_t count, int64_t width, const Dense& x);
Faults check(const Structure& structure);
Compressed compress(const Structure& coo);

std::unique_ptr<Plan> plan(const Structure& csr, bool reused);
Buffer pack(const SparseOperand& a, psm_dtype dtype);

void matmul(const Contraction& job);
void spmm(const SparseOperand& a, const Product& job);
void sddmm(const SparseOperand& a, const Sampling& job);

Cut cut(const Reduction& job);
void reduce(const Reduction& job);
int64_t first_outside(Indices index, int64_t count, int64_t lowest, int64_t extent);
void index(const Indexing& job);

}  // namespace psm::cpu
