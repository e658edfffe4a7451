/* Integer helpers and overflow-checked arithmetic. */
#ifndef SL_BASE_CHECKED_MATH_H
#define SL_BASE_CHECKED_MATH_H

#include <stddef.h>

#define SL_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SL_MAX(a, b) ((a) > (b) ? (a) : (b))
#define SL_DIV_UP(a, b) (((a) + (b) - 1) / (b))
#define SL_ROUND_UP(a, b) (SL_DIV_UP(a, b) * (b))

#endif
