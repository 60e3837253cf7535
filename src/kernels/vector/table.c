#include "kernels/vector/vector.h"

const Variant VARIANT(variant) = {
    .loops = VARIANT(loops),
    .product = VARIANT(product),
#ifndef VARIANT_FLOAT64
    .stream = VARIANT(stream),
#endif
    .shallow = VARIANT(shallow),
    .flipped = VARIANT(flipped),
    .gram = VARIANT(gram),
    .reduce = VARIANT(reduce),
    .add_rows = VARIANT(add_rows),
    .fill_rows = VARIANT(fill_rows),
    .sum_squares = VARIANT(sum_squares),
    .find_bins = VARIANT(find_bins),
    .normals = VARIANT(normals),
    .widen = VARIANT(widen),
    .round_sums = VARIANT(round_sums),
    .softmax = VARIANT(softmax),
    .cross_entropy = VARIANT(cross_entropy),
    .transpose = VARIANT(transpose),
    .direct = {VARIANT(image_gradient), VARIANT(filter_gradient), VARIANT(convolution)},
    .depthwise = {VARIANT(depthwise_image_gradient), VARIANT(depthwise_filter_gradient),
                  VARIANT(depthwise)},
    .winograd = VARIANT(winograd),
    .max_pool = VARIANT(max_pool),
    .average_pool = VARIANT(average_pool),
    .average_pool_gradient = VARIANT(average_pool_gradient),
    .max_pool_scatter = VARIANT(max_pool_scatter),
    .max_pool_gather = VARIANT(max_pool_gather),
};
