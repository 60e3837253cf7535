/* Functions applied element by element. */
#ifndef HANSA_KERNELS_ELEMENTWISE_H
#define HANSA_KERNELS_ELEMENTWISE_H

#include "kernels/row_split.h"
#include "types/shape.h"

/* Integers wrap. NaN passes through every float function, minimum, maximum and relu included.
 * The comments give the dtypes, as the sets of types/dtype.h. */
typedef enum {
  ELEMENT_NONE,
  /* One operand. */
  ELEMENT_COPY,   /* ALL */
  ELEMENT_NEGATE, /* NUMBER */
  ELEMENT_ABS,    /* INTEGER, FLOAT */
  ELEMENT_SIGN,   /* INTEGER, FLOAT */
  ELEMENT_RELU,   /* FLOAT, as are those down to IS_FINITE */
  ELEMENT_EXP,
  ELEMENT_LOG,
  ELEMENT_SQRT,
  ELEMENT_TANH,
  ELEMENT_SIGMOID,
  ELEMENT_SIN,
  ELEMENT_COS,
  ELEMENT_LOG1P,
  ELEMENT_EXPM1,
  ELEMENT_ERF,
  ELEMENT_ERFC,
  ELEMENT_LOG_GAMMA,
  ELEMENT_DIGAMMA,
  ELEMENT_TRIGAMMA,
  ELEMENT_FLOOR,
  ELEMENT_ROUND,     /* halves go to the even neighbour */
  ELEMENT_IS_FINITE, /* gives bool */
  ELEMENT_NOT,       /* BOOL */
  /* Two operands. */
  ELEMENT_ADD,          /* NUMBER */
  ELEMENT_SUBTRACT,     /* NUMBER */
  ELEMENT_MULTIPLY,     /* NUMBER */
  ELEMENT_DIVIDE,       /* INEXACT */
  ELEMENT_FLOOR_DIVIDE, /* INTEGER, FLOAT; as in NumPy, an integer divisor of 0 gives 0 */
  ELEMENT_MODULO,       /* likewise; the result has the divisor's sign */
  ELEMENT_POWER,        /* FLOAT */
  ELEMENT_ATAN2,        /* FLOAT */
  ELEMENT_POLYGAMMA,    /* FLOAT: the derivative of digamma, of the first operand's order */
  ELEMENT_UPPER_GAMMA,  /* FLOAT: the regularised upper incomplete gamma function */
  ELEMENT_MINIMUM,      /* ORDERED */
  ELEMENT_MAXIMUM,      /* ORDERED */
  ELEMENT_RELU_GATE,    /* FLOAT: the second operand where the first is above 0, else 0 */
  ELEMENT_EQUAL,        /* ALL; this and the next three give bool */
  ELEMENT_NOT_EQUAL,    /* ALL */
  ELEMENT_LESS,         /* ORDERED */
  ELEMENT_LESS_EQUAL,   /* ORDERED */
  ELEMENT_AND,          /* BOOL, INTEGER: bit by bit, as are the next two */
  ELEMENT_OR,
  ELEMENT_XOR,
  /* Three operands. */
  ELEMENT_SELECT,            /* ALL; the first operand is a bool: first ? second : third */
  ELEMENT_INCOMPLETE_BETA,   /* FLOAT; regularised */
  ELEMENT_MULTIPLY_ADD,      /* FLOAT: third + first * second, perhaps rounded once */
  ELEMENT_MULTIPLY_SUBTRACT, /* FLOAT: third - first * second, likewise */
  ELEMENT_FUNCTION_COUNT
} ElementFunction;

/* Bit i of `repeated` says that operand i is one element, which stands for all `count`. `out` may
 * be exactly an operand of the same element size that is not repeated. */
typedef void ElementLoop(size_t count, void *out, const void *const *operands, unsigned repeated);

/* NULL if the function is not defined for operands of that dtype. */
ElementLoop *element_loop(ElementFunction function, DType dtype);
/* Whether it works on whole vectors of floats, and so costs about as much as moving them. */
bool element_is_vectorised(ElementFunction function);
/* Between any two of NUMBER and BOOL. Floats become integers by truncation and saturate, NaN giving
 * 0. Integers wrap. Complex numbers lose their imaginary part. Anything but 0 is true. */
ElementLoop *cast_loop(DType from, DType to);

/* A loop applied to operands that are stretched to the result's shape by NumPy's rules. */
typedef struct {
  ElementLoop *loop;
  int operand_count, rank; /* outer axes left after merging neighbours */
  unsigned repeated;
  size_t inner_count, out_size, sizes[3];
  size_t joined_rows; /* how many inner rows one call of the loop covers */
  size_t counts[MAX_RANK], strides[3][MAX_RANK]; /* innermost first; strides in bytes */
} Broadcast;

void broadcast_prepare(Broadcast *broadcast, ElementLoop *loop, const Shape *out,
                       const Shape *const *operands, int operand_count);
/* `out` may be exactly an operand that has as many elements, of the same size. */
void broadcast_run(const Broadcast *broadcast, void *out, const void *const *operands);

/* For a broadcast that copies one operand. */
RowSplit stretch_rows(const Broadcast *stretch);
void stretch_run_rows(const Broadcast *stretch, void *out, const void *operand, RowSpan span);

#endif
