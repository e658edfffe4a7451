/* cuDNN convolutions. As in the real library, algorithms differ in workspace size and rounding, the fastest
 * may be nondeterministic, and timings vary between runs. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/train/backend/cuda/simulator/descriptors.h"

#define HANDLE "cuDNN handle"

enum { NOT_SUPPORTED = 3000, ALLOCATION_FAILED = 4004, MAX_ALGORITHMS = 8 };

struct cudnnContext {
    sim_object object;
    sl_cu_stream stream;
};

/* Also the index of the output among y, x and w. */
typedef enum conv_direction { FORWARD, BACKWARD_DATA, BACKWARD_FILTER } conv_direction;

static const struct {
    unsigned count, nondeterministic_mask, winograd; /* One mask bit per algorithm. */
} algorithms[] = {[FORWARD] = {8, 0, 7}, [BACKWARD_DATA] = {6, 0x1, 5}, [BACKWARD_FILTER] = {7, 0x9, 5}};

typedef struct conv_arguments {
    sim_conv_problem problem;
    conv_direction direction;
    unsigned algorithm;
    float alpha, beta;
    int mantissa_bits;
} conv_arguments;

size_t cudnnGetVersion(void)
{
    return 99900;
}

const char *cudnnGetErrorString(unsigned status)
{
    return status == NOT_SUPPORTED ? "CUDNN_STATUS_NOT_SUPPORTED" : "simulated failure";
}

unsigned cudnnCreate(sl_cudnn *handle)
{
    SIM_ENTER(cudnnCreate, SIM_NO_CAPTURE);
    *handle = sim_create_object(HANDLE, sim_get_current_device(), sizeof **handle);
    return 0;
}

unsigned cudnnDestroy(sl_cudnn handle)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(SIM_cudnnDestroy, SIM_NO_CAPTURE);
    sim_destroy_object(handle, HANDLE);
    return status;
}

unsigned cudnnSetStream(sl_cudnn handle, sl_cu_stream stream)
{
    SIM_ENTER(cudnnSetStream, SIM_CONTEXT);
    sim_check_handle(handle, HANDLE);
    handle->stream = sim_check_handle(stream, "stream");
    return 0;
}

static bool is_deterministic(conv_direction direction, unsigned algorithm)
{
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): every direction has an entry. */
    return !(algorithms[direction].nondeterministic_mask >> algorithm & 1);
}

static bool has_tensor_cores(void)
{
    return sim_get_architecture(sim_get_current_device()) >= 80;
}

static bool is_supported(const sim_conv_problem *p, conv_direction direction, unsigned algorithm)
{
    SIM_REQUIRE(algorithm < algorithms[direction].count, "there is no algorithm %u", algorithm);
    if (p->x.type == SL_CUDNN_DATA_BFLOAT16)
        return has_tensor_cores() && algorithm == 1;
    bool supports_winograd = algorithm == algorithms[direction].winograd;
    for (int axis = 0; axis < 2; axis++)
        supports_winograd = supports_winograd && p->w.size[axis] == 3 && p->conv.stride[axis] == 1 &&
                            p->conv.dilation[axis] == 1;
    return supports_winograd || algorithm <= 1 || !is_deterministic(direction, algorithm);
}

static size_t compute_workspace_size(const sim_conv_problem *p, conv_direction direction, unsigned algorithm,
                                     unsigned math)
{
    size_t values =
        algorithm == algorithms[direction].winograd
            ? 4 * (sim_count_elements(&p->x) + sim_count_elements(&p->y) + sim_count_elements(&p->w))
            : algorithm * sim_count_elements(&p->w);
    return values * sizeof(float) + (algorithm && math != SL_CUDNN_DEFAULT_MATH ? 528 : 0);
}

static sl_cudnn_algo_perf evaluate_algorithm(const sim_conv_problem *p, conv_direction direction,
                                             unsigned algorithm, unsigned math, bool timed)
{
    sl_cudnn_algo_perf perf = {algorithm, NOT_SUPPORTED, -1, 0, is_deterministic(direction, algorithm), math,
                               {0}};
    if (!is_supported(p, direction, algorithm))
        return perf;
    perf.memory = compute_workspace_size(p, direction, algorithm, math);
    perf.status = timed && perf.memory > sim_get_free_bytes() ? ALLOCATION_FAILED : 0;
    if (!perf.status)
        perf.time = (perf.determinism ? 2.f : 1.f) + (math == SL_CUDNN_FMA_MATH ? 4.f : 0.f) +
                    (timed ? (float)(sim_draw_random() % 1000) / 1000 : 1 / (1.f + (float)algorithm));
    return perf;
}

static int compare_by_time(const void *left, const void *right)
{
    const sl_cudnn_algo_perf *a = left, *b = right;
    if (!a->status != !b->status)
        return a->status ? 1 : -1;
    return a->time != b->time ? (a->time > b->time) - (a->time < b->time) : (int)a->algo - (int)b->algo;
}

/* As documented, this tries CUDNN_DEFAULT_MATH as well as the descriptor's. */
static unsigned rank_algorithms(sl_cudnn handle, sim_conv_problem p, conv_direction direction, bool timed,
                                int requested_count, int *count, void *results)
{
    sim_check_handle(handle, HANDLE);
    SIM_REQUIRE(requested_count > 0, "no results are requested");
    sl_cudnn_algo_perf perfs[2 * MAX_ALGORITHMS];
    int perf_count = 0;
    for (unsigned algorithm = 0; algorithm < algorithms[direction].count; algorithm++) {
        perfs[perf_count++] = evaluate_algorithm(&p, direction, algorithm, p.conv.math, timed);
        if (p.conv.math != SL_CUDNN_DEFAULT_MATH && is_supported(&p, direction, algorithm))
            perfs[perf_count++] = evaluate_algorithm(&p, direction, algorithm, SL_CUDNN_DEFAULT_MATH, timed);
    }
    qsort(perfs, (size_t)perf_count, sizeof *perfs, compare_by_time);
    for (int i = 0; i < perf_count && !timed; i++)
        perfs[i].time = -1;
    *count = SL_MIN(requested_count, perf_count);
    memcpy(results, perfs, (size_t)*count * sizeof *perfs);
    return 0;
}

static unsigned query_workspace_size(sl_cudnn handle, sim_conv_problem p, conv_direction direction,
                                     unsigned algorithm, size_t *bytes)
{
    sim_check_handle(handle, HANDLE);
    if (!is_supported(&p, direction, algorithm))
        return NOT_SUPPORTED;
    *bytes = compute_workspace_size(&p, direction, algorithm, p.conv.math);
    return 0;
}

/* One tap of the filter, between a pixel of x and a pixel of y. */
static void accumulate_tap(const sim_conv_problem *p, conv_direction direction, float *y, float *x, float *w)
{
    size_t depth = (size_t)p->w.c, filter = sim_count_elements(&p->w) / (size_t)p->w.n;
    for (int k = 0, per_group = p->w.n / p->conv.groups; k < p->w.n; k++, w += filter) {
        float *group = x + (size_t)(k / per_group) * depth, sum = y[k];
        if (direction == FORWARD) {
            for (size_t c = 0; c < depth; c++)
                sum += group[c] * w[c];
            y[k] = sum;
        } else {
            float *restrict to = direction == BACKWARD_DATA ? group : w, *restrict from =
                                                                             direction == BACKWARD_DATA
                                                                                 ? w
                                                                                 : group;
            for (size_t c = 0; c < depth; c++)
                to[c] += sum * from[c];
        }
    }
}

/* Returns the input index that a tap reads along `axis`, or -1 in the padding. */
static int get_input_index(const sim_conv_problem *p, int axis, int output, int tap)
{
    int step = p->conv.flipped ? p->w.size[axis] - 1 - tap : tap;
    int input = output * p->conv.stride[axis] - p->conv.pad[axis] + step * p->conv.dilation[axis];
    return input >= 0 && input < p->x.size[axis] ? input : -1;
}

/* `rotation` changes the order of every summation. */
static void compute_convolution(const sim_conv_problem *p, conv_direction direction, size_t rotation,
                                float *y, float *x, float *w)
{
    size_t height = (size_t)p->y.size[0], width = (size_t)p->y.size[1],
           pixels = (size_t)p->y.n * height * width;
    int taps = p->w.size[0] * p->w.size[1];
    for (size_t i = 0; i < pixels; i++)
        for (int j = 0; j < taps; j++) {
            size_t pixel = (i + rotation) % pixels;
            int tap = (int)(((size_t)j + rotation) % (size_t)taps);
            int row = get_input_index(p, 0, (int)(pixel / width % height), tap / p->w.size[1]);
            int column = get_input_index(p, 1, (int)(pixel % width), tap % p->w.size[1]);
            if (row < 0 || column < 0)
                continue;
            size_t source = (pixel / width / height * p->x.size[0] + row) * p->x.size[1] + column;
            accumulate_tap(p, direction, y + pixel * p->y.c, x + source * p->x.c, w + (size_t)tap * p->w.c);
        }
}

static void run_convolution(const sim_work *work, void *const *pointers, const sim_timestamp *)
{
    const conv_arguments *arguments = work->arguments;
    unsigned type = arguments->problem.x.type;
    if (pointers[3])
        memset(pointers[3], SIM_POISON,
               compute_workspace_size(&arguments->problem, arguments->direction, arguments->algorithm,
                                      arguments->problem.conv.math));
    float *values[3];
    for (conv_direction i = FORWARD; i <= BACKWARD_FILTER; i++) {
        size_t count = work->spans[i].bytes / sim_get_type_size(type);
        values[i] = i == arguments->direction
                        ? sim_allocate_zeroed(count * sizeof(float))
                        : sim_load_rounded(pointers[i], type, count, arguments->mantissa_bits);
    }
    size_t rotation = is_deterministic(arguments->direction, arguments->algorithm) ? arguments->algorithm
                                                                                   : sim_draw_random() % 1000;
    compute_convolution(&arguments->problem, arguments->direction, rotation, values[0], values[1], values[2]);
    for (size_t i = 0, count = work->spans[arguments->direction].bytes / sim_get_type_size(type); i < count;
         i++)
        sim_store_scaled(pointers[arguments->direction], type, i, values[arguments->direction][i],
                         arguments->alpha, arguments->beta);
    for (int i = 0; i < 3; i++)
        free(values[i]);
}

/* `operands` are y, x and w. */
static unsigned submit_convolution(sl_cudnn handle, conv_arguments arguments, const void *const *operands,
                                   void *workspace, size_t bytes)
{
    const sim_conv_problem *p = &arguments.problem;
    size_t required_bytes = 0;
    if (query_workspace_size(handle, *p, arguments.direction, arguments.algorithm, &required_bytes))
        return NOT_SUPPORTED;
    SIM_REQUIRE(bytes >= required_bytes && (workspace || !required_bytes),
                "a workspace of %zu bytes, not %zu", bytes, required_bytes);
    /* Only FMA_MATH keeps floats from being rounded to TF32. */
    arguments.mantissa_bits =
        p->conv.math != SL_CUDNN_FMA_MATH && has_tensor_cores() ? SIM_TF32_BITS : SIM_FP32_BITS;
    sim_work work = {"a convolution", run_convolution,  {{0}},  handle, HANDLE,
                     &arguments,      sizeof arguments, nullptr};
    const sim_tensor *tensors[] = {&p->y, &p->x, &p->w};
    for (conv_direction i = FORWARD; i <= BACKWARD_FILTER; i++) {
        SIM_REQUIRE(operands[i], "a null pointer");
        size_t size = sim_count_elements(tensors[i]) * sim_get_type_size(p->x.type);
        work.spans[i] = (sim_span){(uintptr_t)operands[i], size, 16, .written = i == arguments.direction};
    }
    work.spans[3] = (sim_span){bytes ? (uintptr_t)workspace : 0, bytes, 16, .written = true};
    sim_check_no_aliasing(&work);
    sim_submit(handle->stream, &work);
    return 0;
}

/* Defines a direction's four entry points. `a` and `b` name its inputs and `c` its output, each one of x, w
 * and y. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names. */
#define DESCRIPTOR_x sl_cudnn_tensor x
#define DESCRIPTOR_w sl_cudnn_filter w
#define DESCRIPTOR_y sl_cudnn_tensor y
#define DESCRIPTORS(a, b, c)                                                                                 \
    sl_cudnn handle, DESCRIPTOR_##a, DESCRIPTOR_##b, sl_cudnn_conv conv, DESCRIPTOR_##c
#define DEFINE_ENTRY_POINTS(name, direction, a, b, c, perfs)                                                 \
    unsigned cudnnFindConvolution##name##Algorithm(DESCRIPTORS(a, b, c), int requested_count, int *count,    \
                                                   perfs results)                                            \
    {                                                                                                        \
        SIM_ENTER(cudnnFindConvolution##name##Algorithm, SIM_NO_CAPTURE);                                    \
        return rank_algorithms(handle, sim_get_conv_problem(x, w, conv, y), direction, true,                 \
                               requested_count, count, results);                                             \
    }                                                                                                        \
    unsigned cudnnGetConvolution##name##Algorithm_v7(DESCRIPTORS(a, b, c), int requested_count, int *count,  \
                                                     perfs results)                                          \
    {                                                                                                        \
        SIM_ENTER(cudnnGetConvolution##name##Algorithm_v7, SIM_CONTEXT);                                     \
        return rank_algorithms(handle, sim_get_conv_problem(x, w, conv, y), direction, false,                \
                               requested_count, count, results);                                             \
    }                                                                                                        \
    unsigned cudnnGetConvolution##name##WorkspaceSize(DESCRIPTORS(a, b, c), unsigned algorithm,              \
                                                      size_t *bytes)                                         \
    {                                                                                                        \
        SIM_ENTER(cudnnGetConvolution##name##WorkspaceSize, SIM_CONTEXT);                                    \
        return query_workspace_size(handle, sim_get_conv_problem(x, w, conv, y), direction, algorithm,       \
                                    bytes);                                                                  \
    }                                                                                                        \
    unsigned cudnnConvolution##name(sl_cudnn handle, const void *alpha, DESCRIPTOR_##a,                      \
                                    const void *a##_data, DESCRIPTOR_##b, const void *b##_data,              \
                                    sl_cudnn_conv conv, unsigned algorithm, void *workspace, size_t bytes,   \
                                    const void *beta, DESCRIPTOR_##c, void *c##_data)                        \
    {                                                                                                        \
        SIM_ENTER(cudnnConvolution##name, SIM_CONTEXT);                                                      \
        conv_arguments j = {sim_get_conv_problem(x, w, conv, y),                                             \
                            direction,                                                                       \
                            algorithm,                                                                       \
                            *(const float *)alpha,                                                           \
                            *(const float *)beta,                                                            \
                            0};                                                                              \
        return submit_convolution(handle, j, (const void *[]){y_data, x_data, w_data}, workspace, bytes);    \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_ENTRY_POINTS(Forward, FORWARD, x, w, y, sl_cudnn_forward_perf)
DEFINE_ENTRY_POINTS(BackwardData, BACKWARD_DATA, w, y, x, sl_cudnn_data_perf)
DEFINE_ENTRY_POINTS(BackwardFilter, BACKWARD_FILTER, x, y, w, sl_cudnn_filter_perf)
