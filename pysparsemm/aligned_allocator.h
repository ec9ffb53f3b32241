/* A NumPy allocator whose blocks start on a cache line, so that no vector store straddles two.
 * It pads the blocks of NumPy's own, and so keeps NumPy's use of huge pages. Unlike a view into a
 * larger array, the result owns its data and can be resized. */
#pragma once

#include <numpy/arrayobject.h>

enum { LINE = 64 };

/* The byte before the data says how far into its block the data starts. */
static void* data_in(char* block, size_t offset) {
  if (!block) return NULL;
  block[offset - 1] = (char)offset;
  return block + offset;
}

static void* aligned_in(char* block) { return data_in(block, LINE - (uintptr_t)block % LINE); }

static size_t offset_of(void* data) { return (size_t)((char*)data)[-1]; }

static void* aligned_malloc(void* context, size_t size) {
  PyDataMemAllocator* base = context;
  return aligned_in(base->malloc(base->ctx, size + LINE));
}

static void* aligned_calloc(void* context, size_t count, size_t size) {
  PyDataMemAllocator* base = context;
  return aligned_in(base->calloc(base->ctx, count * size + LINE, 1));
}

/* Keeps the offset, and with it the contents, but perhaps not the alignment. */
static void* aligned_realloc(void* context, void* data, size_t size) {
  PyDataMemAllocator* base = context;
  size_t offset = offset_of(data);
  return data_in(base->realloc(base->ctx, (char*)data - offset, size + LINE), offset);
}

static void aligned_free(void* context, void* data, size_t size) {
  PyDataMemAllocator* base = context;
  if (data) base->free(base->ctx, (char*)data - offset_of(data), size + LINE);
}

static PyObject* new_aligned_allocator(void) {
  static PyDataMem_Handler handler = {
      "pysparsemm", 1, {NULL, aligned_malloc, aligned_calloc, aligned_realloc, aligned_free}};
  PyDataMem_Handler* base = PyCapsule_GetPointer(PyDataMem_DefaultHandler, "mem_handler");
  if (!base) return NULL;
  handler.allocator.ctx = &base->allocator;
  return PyCapsule_New(&handler, "mem_handler", NULL);
}
