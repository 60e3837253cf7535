/* The tensor operations. The comments give their parameters; ? marks an optional
 * one. Of a `like`, only the shape and dtype are read. Negative axes count from the end. */
#ifndef HANSA_OPS_TENSOR_H
#define HANSA_OPS_TENSOR_H

#include "ir/builder.h"
#include "ir/op.h"
#include "kernels/product.h"

/* (x) */
extern const Op op_negate, op_abs, op_sign, op_relu, op_exp, op_log, op_sqrt, op_tanh, op_sigmoid,
    op_sin, op_cos, op_log1p, op_expm1, op_erf, op_erfc, op_log_gamma, op_digamma, op_trigamma,
    op_floor, op_round, op_is_finite, op_logical_not;
/* (x, y), with broadcasting */
extern const Op op_add, op_subtract, op_multiply, op_divide, op_floor_divide, op_modulo, op_power,
    op_minimum, op_maximum, op_relu_gate, op_equal, op_not_equal, op_less, op_less_equal,
    op_logical_and, op_logical_or, op_logical_xor;
extern const Op op_select;           /* (condition, x, y) */
extern const Op op_atan2;            /* (y, x) */
extern const Op op_polygamma;        /* (order, x) */
extern const Op op_incomplete_gamma; /* (a, x) */
extern const Op op_incomplete_beta;  /* (a, b, x) */

extern const Op op_cast;          /* (x, dtype) */
extern const Op op_stop_gradient; /* (x) */
extern const Op op_same_shape;    /* (x, like) */
extern const Op op_zeros;         /* (shape, dtype?) */
extern const Op op_zeros_like;    /* (like) */
extern const Op op_iota;          /* (count) */
extern const Op op_size;          /* (like, axes?) */

extern const Op op_reduce_sum, op_reduce_min, op_reduce_max; /* (x, axes?, keep_axes?) */
extern const Op op_argmax, op_sort, op_argsort;              /* (x, axis?) */
extern const Op op_search_sorted;                            /* (sorted, values) */
extern const Op op_find_bins;                                /* (x, edges, dtype?) */
extern const Op op_histogram;  /* (values, keys, like, bins, starts) */
extern const Op op_descend;    /* (nodes, bins, columns, children) */
extern const Op op_walk_trees; /* (x, is_category, columns, thresholds, goes_right, leaves) */
extern const Op op_cumulative_sum_within;       /* (x, groups, reverse?) */
extern const Op op_cumulative_sum_below;        /* (x, ranks) */
extern const Op op_cumulative_sum;              /* (x, axis?, reverse?) */
extern const Op op_broadcast_like, op_sum_like; /* (x, like) */

extern const Op op_insert_axes;  /* (x, axes) */
extern const Op op_reshape;      /* (x, shape) */
extern const Op op_reshape_like; /* (x, like) */
extern const Op op_transpose;    /* (x, order?) */
extern const Op op_slice;        /* (x, axis, start, stop?) */
extern const Op op_slice_like;   /* (x, like, axis, start?) */
extern const Op op_pad_like;     /* (x, like, axis, start?) */
extern const Op op_concatenate;  /* (x, y, axis?) */
extern const Op op_gather;       /* (x, indices, axis?) */
extern const Op op_scatter_add;  /* (rows, indices, like, axis?) */
extern const Op op_scatter_multiply, op_scatter_min, op_scatter_max; /* (x, indices, rows, axis?) */

extern const Op op_matmul;           /* (x, y, transpose_x?, transpose_y?) */
extern const Op op_cholesky;         /* (x) */
extern const Op op_solve_triangular; /* (lower, right, transposed?) */

extern const Op op_convolve; /* (images, filters, strides?, padding?, dilations?) */
/* (like, filters, cotangent, strides?, padding?, dilations?) */
extern const Op op_convolve_image_gradient;
/* (images, like, cotangent, strides?, padding?, dilations?) */
extern const Op op_convolve_filter_gradient;
extern const Op op_conv2d;                 /* (images, filters, strides?, padding?) */
extern const Op op_conv2d_image_gradient;  /* (like, filters, cotangent, strides?, padding?) */
extern const Op op_conv2d_filter_gradient; /* (images, like, cotangent, strides?, padding?) */
extern const Op op_max_pool2d, op_average_pool2d; /* (images, window?, strides?, padding?) */
/* (images, values, window?, strides?, padding?) */
extern const Op op_max_pool2d_scatter, op_max_pool2d_gather, op_average_pool2d_gradient;

extern const Op op_softmax;                        /* (logits) */
extern const Op op_softmax_cross_entropy;          /* (logits, labels) */
extern const Op op_softmax_cross_entropy_gradient; /* (logits, labels, cotangent) */

extern const Op op_random_key;                                 /* (seed) */
extern const Op op_random_fold;                                /* (key, number) */
extern const Op op_random_uniform_like, op_random_normal_like; /* (key, like) */

extern const Op op_grad; /* (function, x), which gives <value,gradient> */

/* Calls an operation with no conversions, filling in only the optional integers that are left off
 * the end: call_op(builder, &op_reduce_sum, x). */
const Node *build_op(Builder *builder, const Op *op, const Node *const *operands, size_t count);
#define call_op(builder, op, ...)                                                                  \
  build_op(builder, op, (const Node *[]){__VA_ARGS__}, COUNT_OF(((const Node *[]){__VA_ARGS__})))

/* A scalar literal of a dtype in NUMBER or BOOL. */
const Node *build_scalar(Builder *builder, DType dtype, double value);
/* Zeros of a type that holds only structs and tensors of known shapes. */
const Node *build_zeros(Builder *builder, const Type *type);
/* Maps over structs. */
const Node *build_cast(Builder *builder, const Node *value, DType dtype);

/* Describes a call of matmul on known shapes as a product with no addend. */
void matmul_product(const TensorCall *call, Product *product);
/* The same for the kernel of a convolution or its gradient, if it is only a product. It tells which
 * operands are the factors. False for any other kernel. */
bool convolution_product(const Kernel *kernel, Product *product, size_t *left, size_t *right);

/* Of the trees that walk_trees takes. */
enum { MAX_TREE_DEPTH = 16 };

#endif
