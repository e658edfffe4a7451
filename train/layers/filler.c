#include "train/layers/filler.h"

#include <math.h>
#include <string.h>

#include "common/base/random.h"

typedef struct fill_context {
    const Caffe__FillerParameter *filler;
    const sl_shape *shape;
    size_t count;
    sl_random random;
} fill_context;

static int get_size_or_one(const sl_shape *shape, int axis)
{
    return axis < shape->axes ? shape->sizes[axis] : 1;
}

static float compute_fan(const fill_context *context)
{
    float in = (float)context->count / (float)get_size_or_one(context->shape, 0);
    float out = (float)context->count / (float)get_size_or_one(context->shape, 1);
    if (context->filler->variance_norm == CAFFE__FILLER_PARAMETER__VARIANCE_NORM__AVERAGE)
        return (in + out) / 2;
    return context->filler->variance_norm == CAFFE__FILLER_PARAMETER__VARIANCE_NORM__FAN_OUT ? out : in;
}

static void sample_uniform(fill_context *context, float low, float high, float *values)
{
    for (size_t i = 0; i < context->count; i++)
        values[i] = sl_random_next_uniform(&context->random, low, high);
}

static void sample_normal(fill_context *context, float mean, float std, float *values)
{
    for (size_t i = 0; i < context->count; i++)
        values[i] = mean + std * sl_random_next_normal(&context->random);
}

static void fill_constant(fill_context *context, float *values)
{
    for (size_t i = 0; i < context->count; i++)
        values[i] = context->filler->value;
}

static void fill_uniform(fill_context *context, float *values)
{
    sample_uniform(context, context->filler->min, context->filler->max, values);
}

/* `sparse` is the mean number of nonzero weights per input. */
static void fill_gaussian(fill_context *context, float *values)
{
    sample_normal(context, context->filler->mean, context->filler->std, values);
    for (size_t i = 0; context->filler->sparse >= 0 && i < context->count; i++)
        if (sl_random_next_below(&context->random, get_size_or_one(context->shape, 0)) >=
            (uint64_t)context->filler->sparse)
            values[i] = 0;
}

static void fill_xavier(fill_context *context, float *values)
{
    float limit = sqrtf(3 / compute_fan(context));
    sample_uniform(context, -limit, limit, values);
}

static void fill_msra(fill_context *context, float *values)
{
    sample_normal(context, 0, sqrtf(2 / compute_fan(context)), values);
}

static void fill_positive_unitball(fill_context *context, float *values)
{
    /* Samples (0, 1], so that no row sums to 0. */
    sample_uniform(context, 1, 0, values);
    size_t length = context->count / get_size_or_one(context->shape, 0);
    for (float *row = values; row < values + context->count; row += length) {
        double sum = 0;
        for (size_t i = 0; i < length; i++)
            sum += row[i];
        for (size_t i = 0; i < length; i++)
            row[i] = (float)(row[i] / sum);
    }
}

static float compute_bilinear_weight(size_t position, int side)
{
    int factor = SL_DIV_UP(side, 2);
    float center = (float)(2 * factor - 1 - factor % 2) / (float)(2 * factor);
    return 1 - fabsf((float)position / (float)factor - center);
}

static void fill_bilinear(fill_context *context, float *values)
{
    int side = context->shape->sizes[3];
    for (size_t i = 0; i < context->count; i++)
        values[i] = compute_bilinear_weight(i % side, side) * compute_bilinear_weight(i / side % side, side);
}

typedef struct filler_type {
    const char *name;
    void (*fill)(fill_context *context, float *values);
} filler_type;

static const filler_type types[] = {
    {"constant", fill_constant}, {"uniform", fill_uniform}, {"gaussian", fill_gaussian},
    {"xavier", fill_xavier},     {"msra", fill_msra},       {"positive_unitball", fill_positive_unitball},
    {"bilinear", fill_bilinear},
};

static const filler_type *find_type(const char *name)
{
    for (size_t i = 0; i < SL_COUNT(types); i++)
        if (strcmp(name, types[i].name) == 0)
            return &types[i];
    return nullptr;
}

static sl_status fail_unknown_type(const sl_layer *layer, const Caffe__FillerParameter *filler, sl_error *err)
{
    sl_suggester speller = {.input = filler->type};
    for (size_t i = 0; i < SL_COUNT(types); i++)
        sl_suggester_add_candidate(&speller, types[i].name);
    sl_short_text hint = sl_suggester_format_hint(&speller);
    return sl_layer_fail_invalid(layer, filler, "type", err, "unknown filler '%s'%s", filler->type,
                                 *hint.text ? hint.text : "; use one in docs/layers.md, such as 'xavier'");
}

sl_status sl_filler_check(const sl_layer *layer, const sl_parameter_request *request, sl_error *err)
{
    const Caffe__FillerParameter *filler = request->filler;
    const sl_shape *shape = &request->shape;
    if (!filler)
        return SL_OK;
    const filler_type *type = find_type(filler->type);
    if (!type)
        return fail_unknown_type(layer, filler, err);
    if (!isfinite(filler->value + (filler->max - filler->min) + filler->mean + filler->std))
        return sl_layer_fail_invalid(layer, filler, nullptr, err,
                                     "a number in its filler is out of range; use finite ones");
    if (type->fill == fill_uniform && filler->min > filler->max)
        return sl_layer_fail_invalid(layer, filler, "min", err, "min is %g; make it no more than max, %g",
                                     filler->min, filler->max);
    if (type->fill == fill_gaussian && filler->std < 0)
        return sl_layer_fail_invalid(layer, filler, "std", err, "std is %g; make it positive", filler->std);
    if (type->fill != fill_gaussian && filler->sparse != -1)
        return sl_layer_fail_invalid(layer, filler, "sparse", err,
                                     "only the gaussian filler can be sparse; remove sparse");
    if (type->fill == fill_bilinear && (shape->axes != 4 || shape->sizes[2] != shape->sizes[3]))
        return sl_layer_fail_invalid(
            layer, filler, "type", err,
            "the bilinear filler needs square kernels, but the blob is %s; use another filler",
            sl_shape_format(shape).text);
    int sparse;
    return sl_layer_read_int(layer, filler, "sparse", filler->sparse, -1, get_size_or_one(shape, 0), &sparse,
                             err);
}

void sl_filler_generate(const sl_parameter_request *request, uint64_t key, float *values)
{
    Caffe__FillerParameter constant = CAFFE__FILLER_PARAMETER__INIT;
    constant.value = request->value;
    fill_context context = {.filler = request->filler ? request->filler : &constant,
                            .shape = &request->shape,
                            .count = sl_shape_count_elements(&request->shape),
                            .random = {.key = key}};
    const filler_type *type = find_type(context.filler->type);
    if (type)
        type->fill(&context, values);
}
