/* A sparse product from C, with no Python. Prints "21 30". */
#include <stdio.h>

#include "core/psm.h"

static psm_array vector(void* data, psm_dtype dtype, int64_t length, int64_t item_size) {
  return (psm_array){.data = data,
                     .dtype = dtype,
                     .device = PSM_CPU,
                     .ndim = 1,
                     .shape = {length},
                     .strides = {item_size}};
}

int main(void) {
  /* [[1, 2], [0, 3]] @ [1, 10] */
  int32_t indptr[] = {0, 2, 3}, indices[] = {0, 1, 1};
  float data[] = {1, 2, 3}, x[] = {1, 10}, y[2];

  const psm_array major = vector(indptr, PSM_INT32, 3, sizeof *indptr);
  const psm_array minor = vector(indices, PSM_INT32, 3, sizeof *indices);
  const psm_array values = vector(data, PSM_FLOAT32, 3, sizeof *data);
  const psm_array b = vector(x, PSM_FLOAT32, 2, sizeof *x);
  const psm_array out = vector(y, PSM_FLOAT32, 2, sizeof *y);
  const psm_sparse a = {NULL, PSM_CSR, 2, 2, &major, &minor, &values};

  if (psm_spmm((psm_context){PSM_CPU, NULL}, &a, &b, NULL, &out) != PSM_OK) {
    fprintf(stderr, "psm_spmm: %s\n", psm_last_error());
    return 1;
  }
  printf("%g %g\n", y[0], y[1]);
  return 0;
}
