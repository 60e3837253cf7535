#include "ops/table.h"
#include "ops/tensor.h"

/* clang-format off */
const Op *const tensor_ops[] = {
    &op_negate, &op_abs, &op_sign, &op_relu, &op_exp, &op_log, &op_sqrt, &op_tanh, &op_sigmoid,
    &op_sin, &op_cos, &op_log1p, &op_expm1, &op_erf, &op_erfc, &op_log_gamma, &op_digamma,
    &op_trigamma, &op_polygamma, &op_incomplete_gamma, &op_incomplete_beta, &op_floor, &op_round,
    &op_is_finite, &op_logical_not, &op_add, &op_subtract, &op_multiply, &op_divide,
    &op_floor_divide, &op_modulo, &op_power, &op_atan2, &op_minimum, &op_maximum, &op_relu_gate,
    &op_equal, &op_not_equal, &op_less, &op_less_equal, &op_logical_and, &op_logical_or,
    &op_logical_xor, &op_select, &op_cast, &op_stop_gradient, &op_same_shape, &op_zeros,
    &op_zeros_like, &op_iota, &op_size, &op_reduce_sum, &op_reduce_min, &op_reduce_max, &op_argmax,
    &op_sort, &op_argsort, &op_search_sorted, &op_cumulative_sum, &op_cumulative_sum_within,
    &op_cumulative_sum_below, &op_find_bins, &op_histogram, &op_descend, &op_walk_trees,
    &op_broadcast_like, &op_sum_like, &op_insert_axes, &op_reshape, &op_reshape_like, &op_transpose,
    &op_slice, &op_slice_like, &op_pad_like, &op_concatenate, &op_gather, &op_scatter_add,
    &op_scatter_multiply, &op_scatter_min, &op_scatter_max, &op_matmul, &op_cholesky,
    &op_solve_triangular, &op_convolve, &op_convolve_image_gradient, &op_convolve_filter_gradient,
    &op_conv2d, &op_conv2d_image_gradient, &op_conv2d_filter_gradient, &op_max_pool2d,
    &op_average_pool2d, &op_max_pool2d_scatter, &op_max_pool2d_gather, &op_average_pool2d_gradient,
    &op_softmax, &op_softmax_cross_entropy, &op_softmax_cross_entropy_gradient, &op_random_key,
    &op_random_fold, &op_random_uniform_like, &op_random_normal_like, &op_grad, NULL};
/* clang-format on */
