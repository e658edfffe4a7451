/* Scalar activations, dropout and optimizer steps, shared by all backends. */
#ifndef SL_IR_SCALAR_MATH_H
#define SL_IR_SCALAR_MATH_H

#include <math.h>
#include <string.h>

#include "common/base/random.h"
#include "train/ir/op.h"

static inline float sl_sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

static inline float sl_clamp(float x, float low, float high)
{
    return x < low ? low : x > high ? high : x;
}

static inline float sl_power(float x, float exponent)
{
    return exponent == 1 ? x : exponent == 2 ? x * x : powf(x, exponent);
}

static inline float sl_compute_hinge(float margin, float squared_distance)
{
    return sl_clamp(margin - sqrtf(squared_distance), 0, INFINITY);
}

static inline float sl_from_integer(float bits)
{
    int32_t integer;
    memcpy(&integer, &bits, sizeof integer);
    return (float)integer;
}

/* Rounds to nearest even. NaN stays NaN. */
static inline uint16_t sl_to_bfloat16(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)((bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float sl_from_bfloat16(uint16_t bfloat16)
{
    uint32_t bits = (uint32_t)bfloat16 << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Propagates NaN: hiding it would let a diverged run continue. */
static inline float sl_unary_evaluate(const sl_unary *unary, float x)
{
    float a = unary->a, b = unary->b, c = unary->c;
    switch (unary->function) {
    case SL_RELU:
        return x < 0 ? (a == 0 ? 0 : a * x) : x;
    case SL_RELU6:
        return sl_clamp(x, 0, 6);
    case SL_CLIP:
        return sl_clamp(x, a, b);
    case SL_SIGMOID:
        return sl_sigmoid(x);
    case SL_TANH:
        return tanhf(x);
    case SL_ELU:
        return x > 0 ? x : a * (expf(x) - 1);
    case SL_SWISH:
        return x * sl_sigmoid(a * x);
    case SL_ABS:
        return fabsf(x);
    case SL_POWER:
        return sl_power(a * x + b, c);
    case SL_EXP:
        return expf(a * x + b);
    case SL_LOG:
        return c * logf(a * x + b);
    case SL_SOFTPLUS:
        return (x > 0 ? x : 0) + log1pf(expf(-fabsf(x)));
    case SL_SMOOTH_L1:
        return fabsf(x) < 1 ? x * x / 2 : fabsf(x) - 0.5f;
    case SL_NEGATIVE_LOG:
        return -logf(sl_clamp(x, 1e-20f, INFINITY));
    case SL_SQUARED_HINGE:
        return sl_power(sl_compute_hinge(a, x), 2);
    case SL_STEP:
        return x > a ? 1 : 0;
    case SL_NOT_EQUAL:
        return truncf(x) != a ? 1 : 0;
    case SL_FROM_INTEGER:
        return sl_from_integer(x);
    }
    return NAN;
}

/* Whether the derivative is computed from y, which lets x be overwritten, or from x. */
static inline bool sl_unary_saves_output(const sl_unary *unary)
{
    sl_function f = unary->function;
    return f == SL_RELU6 || f == SL_SIGMOID || f == SL_TANH || f == SL_EXP ||
           ((f == SL_RELU || f == SL_ELU) && unary->a >= 0);
}

static inline float sl_unary_compute_derivative(const sl_unary *unary, float saved)
{
    float a = unary->a, b = unary->b, c = unary->c;
    switch (unary->function) {
    case SL_RELU:
        return saved > 0 ? 1 : a;
    case SL_RELU6:
        return saved > 0 && saved < 6 ? 1 : 0;
    case SL_CLIP:
        return saved >= a && saved <= b ? 1 : 0;
    case SL_SIGMOID:
        return saved * (1 - saved);
    case SL_TANH:
        return 1 - saved * saved;
    case SL_ELU:
        return saved > 0 ? 1 : a >= 0 ? saved + a : a * expf(saved);
    case SL_SWISH:
        return sl_sigmoid(a * saved) * (1 + a * saved * (1 - sl_sigmoid(a * saved)));
    case SL_ABS:
        return (float)((saved > 0) - (saved < 0));
    case SL_POWER:
        return a * c == 0 ? 0 : a * c * sl_power(a * saved + b, c - 1);
    case SL_EXP:
        return a * saved;
    case SL_LOG:
        return a * c / (a * saved + b);
    case SL_SOFTPLUS:
        return sl_sigmoid(saved);
    case SL_SMOOTH_L1:
        return sl_clamp(saved, -1, 1);
    case SL_NEGATIVE_LOG:
        return -1 / sl_clamp(saved, 1e-20f, INFINITY);
    case SL_SQUARED_HINGE: /* Caffe's guard against a distance of 0. */
        return -sl_compute_hinge(a, saved) / (sqrtf(saved) + 1e-4f);
    default:
        return 0;
    }
}

enum { SL_LABEL_IGNORED = -1, SL_LABEL_OUT_OF_RANGE = -2 };

/* The class index of `label`, or one of those two codes. Truncates, as Caffe does. */
static inline int sl_label_get_class(const sl_class_scores *classes, float label)
{
    float integer = truncf(label);
    if (classes->has_ignored_label && integer == (float)classes->ignored_label)
        return SL_LABEL_IGNORED;
    return integer >= 0 && integer < (float)classes->channels ? (int)integer : SL_LABEL_OUT_OF_RANGE;
}

/* Uniform in [0, 1). */
static inline float sl_sample_uniform(uint64_t key, uint32_t stream, uint64_t index)
{
    return (float)(int32_t)(sl_random_hash(sl_random_hash(key, stream), index) >> 40) * 0x1p-24f;
}

/* The factor by which dropout multiplies element `index`. */
static inline float sl_dropout_get_factor(const sl_dropout *dropout, uint64_t key, size_t index)
{
    float sample = sl_sample_uniform(key, dropout->stream, dropout->random_offset + index);
    return sample < dropout->ratio ? 0 : 1 / (1 - dropout->ratio);
}

/* The gradient's scale factor, including norm clipping. `squared_norm` may be NULL. */
static inline float sl_update_get_gradient_scale(const sl_update *update, const float *squared_norm)
{
    float norm = squared_norm ? sqrtf(*squared_norm) : 0;
    return update->gradient_scale * (squared_norm && norm > update->clip ? update->clip / norm : 1);
}

/* Sets `step` to the amount to subtract from a weight, and updates its histories h and h2. `g` is the scaled
 * gradient, and `decay_term` the weight or, for L1, its sign. A macro, so that floats and vectors share it;
 * `sqrt_function` is their square root. */
#define SL_UPDATE_STEP(update, rate, correction, g, decay_term, h, h2, step, sqrt_function)                  \
    do {                                                                                                     \
        const float momentum_ = (update).momentum, square_decay_ = (update).square_decay;                    \
        (g) += ((update).method == SL_ADAMW ? 0 : (update).decay) * (decay_term);                            \
        if ((update).method <= SL_NESTEROV) {                                                                \
            (h) = momentum_ * (h) + (rate) * (g);                                                            \
            (step) = (update).method == SL_SGD ? (h) : momentum_ * (h) + (rate) * (g);                       \
        } else if ((update).method <= SL_RMSPROP) {                                                          \
            (h) = (update).method == SL_ADAGRAD ? (h) + (g) * (g)                                            \
                                                : square_decay_ * (h) + (1 - square_decay_) * (g) * (g);     \
            (step) = (rate) * (g) / (sqrt_function(h) + (update).delta);                                     \
        } else if ((update).method == SL_ADADELTA) {                                                         \
            (h) = momentum_ * (h) + (1 - momentum_) * (g) * (g);                                             \
            (step) = (g) * sqrt_function(((h2) + (update).delta) / ((h) + (update).delta));                  \
            (h2) = momentum_ * (h2) + (1 - momentum_) * (step) * (step);                                     \
            (step) *= (rate);                                                                                \
        } else {                                                                                             \
            (h) = momentum_ * (h) + (1 - momentum_) * (g);                                                   \
            (h2) = square_decay_ * (h2) + (1 - square_decay_) * (g) * (g);                                   \
            (step) = (rate) * (correction) * (h) / (sqrt_function(h2) + (update).delta);                     \
            (step) += ((update).method == SL_ADAMW ? (rate) * (update).decay : 0) * (decay_term);            \
        }                                                                                                    \
    } while (0)

#endif
