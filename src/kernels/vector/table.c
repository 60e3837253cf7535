#include "kernels/vector/vector.h"

const Variant VARIANT(variant) = {
    .loops = VARIANT(loops),
    .product = VARIANT(product),
#ifndef VARIANT_FLOAT64
    .stream = VARIANT(stream),
#endif
    .gram = VARIANT(gram),
    .reduce = VARIANT(reduce),
    .find_bins = VARIANT(find_bins),
    .softmax = VARIANT(softmax),
    .cross_entropy = VARIANT(cross_entropy),
    .direct = {VARIANT(convolution), VARIANT(image_gradient), VARIANT(filter_gradient)},
    .depthwise = {VARIANT(depthwise), VARIANT(depthwise_image_gradient),
                  VARIANT(depthwise_filter_gradient)},
    .winograd = {VARIANT(winograd), VARIANT(winograd_image_gradient),
                 VARIANT(winograd_filter_gradient)},
    .max_pool = VARIANT(max_pool),
    .average_pool = VARIANT(average_pool),
    .average_pool_gradient = VARIANT(average_pool_gradient),
    .max_pool_scatter = VARIANT(max_pool_scatter),
    .max_pool_gather = VARIANT(max_pool_gather),
};
