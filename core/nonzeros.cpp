#include "core/nonzeros.h"

#include "core/error.h"

#include "core/operands.h"

namespace psm {

CooArrays find_nonzeros(Queue& queue, const psm_array& given) {
  if (given.ndim != 2) {
    fail(PSM_VALUE_ERROR, "a must have 2 axes, but its shape is ", shape_text(given));
  }
  const int64_t height = given.shape[0], width = given.shape[1];
  if (height > INT32_MAX || width > INT32_MAX) {
    fail(PSM_VALUE_ERROR, "a has shape ", shape_text(given),
         ", but a sparse axis is shorter than 2^31");
  }
  accept_input(queue, given, "a");

  Queue& finder = given.device == PSM_CPU ? host_queue() : queue;
  const Array x = usable(finder, given, given.dtype);
  const Nonzeros found = finder.locate(copy_of(finder, x, PSM_BOOL).owner->as<uint8_t>(),
                                       height * width, width, dense_of(x));
  const Array rows = vector_view(found.rows, found.count, PSM_INT32, finder.device);
  const Array columns = vector_view(found.columns, found.count, PSM_INT32, finder.device);
  const Array values = allocate_vector(finder, found.count, x.dtype);
  finder.gather(x.data, found.places->as<int64_t>(), found.count, item_size(x.dtype), values.data);
  return {rows, columns, values};
}

}  // namespace psm
