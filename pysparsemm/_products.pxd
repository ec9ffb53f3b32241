cdef object multiply(a, b, bint dense_first)
