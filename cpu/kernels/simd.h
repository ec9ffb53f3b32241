// The SIMD layer. Only the files in simd/ know the instruction sets.
//
// Everything in kernels/ lives in the namespace PSM_ISA, and calls nothing outside it that is not
// always inlined. Otherwise the linker might keep a wide copy of a function for everyone.
#pragma once

#include "cpu/kernels/simd/masks.h"
#include "cpu/kernels/simd/prefetch.h"
#include "cpu/kernels/simd/runs.h"
#include "cpu/kernels/simd/types.h"
#include "cpu/kernels/simd/vectors.h"
#include "cpu/kernels/simd/weave.h"
