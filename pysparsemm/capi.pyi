# It has no Python names. Cython code cimports it: see capi.pxd.
