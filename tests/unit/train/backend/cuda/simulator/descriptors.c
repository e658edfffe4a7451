#include "tests/unit/train/backend/cuda/simulator/descriptors.h"

#define TENSOR "tensor descriptor"
#define FILTER "filter descriptor"
#define CONVOLUTION "convolution descriptor"

enum { NOT_SUPPORTED = 3000 };

size_t sim_count_elements(const sim_tensor *tensor)
{
    return (size_t)tensor->n * (size_t)tensor->c * (size_t)tensor->size[0] * (size_t)tensor->size[1];
}

static unsigned set_descriptor(sim_tensor *tensor, unsigned format, unsigned type, int n, int c, int h, int w)
{
    SIM_REQUIRE(format == SL_CUDNN_TENSOR_NHWC, "format %u is not simulated", format);
    SIM_REQUIRE(sim_get_type_size(type) && n > 0 && c > 0 && h > 0 && w > 0, "a size is not positive");
    *tensor = (sim_tensor){tensor->object, type, n, c, {h, w}};
    return (double)n * c * h * w > INT32_MAX ? NOT_SUPPORTED : 0;
}

static unsigned destroy_descriptor(sim_call call, void *descriptor, const char *kind)
{
    SIM_LOCK();
    unsigned status = sim_begin_call(call, SIM_NO_PRECONDITION);
    if (descriptor)
        sim_destroy_object(descriptor, kind);
    return status;
}

unsigned cudnnCreateTensorDescriptor(sl_cudnn_tensor *tensor)
{
    SIM_ENTER(cudnnCreateTensorDescriptor, SIM_NO_PRECONDITION);
    *tensor = sim_create_object(TENSOR, -1, sizeof(sim_tensor));
    return 0;
}

unsigned cudnnDestroyTensorDescriptor(sl_cudnn_tensor tensor)
{
    return destroy_descriptor(SIM_cudnnDestroyTensorDescriptor, tensor, TENSOR);
}

unsigned cudnnSetTensor4dDescriptor(sl_cudnn_tensor tensor, unsigned format, unsigned type, int n, int c,
                                    int h, int w)
{
    SIM_ENTER(cudnnSetTensor4dDescriptor, SIM_NO_PRECONDITION);
    return set_descriptor(sim_check_handle(tensor, TENSOR), format, type, n, c, h, w);
}

unsigned cudnnCreateFilterDescriptor(sl_cudnn_filter *filter)
{
    SIM_ENTER(cudnnCreateFilterDescriptor, SIM_NO_PRECONDITION);
    *filter = sim_create_object(FILTER, -1, sizeof(sim_tensor));
    return 0;
}

unsigned cudnnDestroyFilterDescriptor(sl_cudnn_filter filter)
{
    return destroy_descriptor(SIM_cudnnDestroyFilterDescriptor, filter, FILTER);
}

unsigned cudnnSetFilter4dDescriptor(sl_cudnn_filter filter, unsigned type, unsigned format, int k, int c,
                                    int h, int w)
{
    SIM_ENTER(cudnnSetFilter4dDescriptor, SIM_NO_PRECONDITION);
    return set_descriptor(sim_check_handle(filter, FILTER), format, type, k, c, h, w);
}

unsigned cudnnCreateConvolutionDescriptor(sl_cudnn_conv *conv)
{
    SIM_ENTER(cudnnCreateConvolutionDescriptor, SIM_NO_PRECONDITION);
    sim_convolution *created = sim_create_object(CONVOLUTION, -1, sizeof *created);
    created->groups = 1;
    *conv = (sl_cudnn_conv)created;
    return 0;
}

unsigned cudnnDestroyConvolutionDescriptor(sl_cudnn_conv conv)
{
    return destroy_descriptor(SIM_cudnnDestroyConvolutionDescriptor, conv, CONVOLUTION);
}

unsigned cudnnSetConvolution2dDescriptor(sl_cudnn_conv conv, int pad_h, int pad_w, int u, int v,
                                         int dilation_h, int dilation_w, unsigned mode, unsigned compute)
{
    SIM_ENTER(cudnnSetConvolution2dDescriptor, SIM_NO_PRECONDITION);
    sim_convolution *c = sim_check_handle(conv, CONVOLUTION);
    SIM_REQUIRE(pad_h >= 0 && pad_w >= 0 && u > 0 && v > 0 && dilation_h > 0 && dilation_w > 0 && mode <= 1,
                "a setting is out of range");
    SIM_REQUIRE(compute == SL_CUDNN_DATA_FLOAT, "floats and bfloat16 both compute in float");
    *c = (sim_convolution){c->object, {pad_h, pad_w},
                           {u, v},    {dilation_h, dilation_w},
                           c->groups, mode != SL_CUDNN_CROSS_CORRELATION,
                           c->math};
    return 0;
}

unsigned cudnnSetConvolutionGroupCount(sl_cudnn_conv conv, int groups)
{
    SIM_ENTER(cudnnSetConvolutionGroupCount, SIM_NO_PRECONDITION);
    SIM_REQUIRE(groups > 0, "the count is not positive");
    ((sim_convolution *)sim_check_handle(conv, CONVOLUTION))->groups = groups;
    return 0;
}

unsigned cudnnSetConvolutionMathType(sl_cudnn_conv conv, unsigned math)
{
    SIM_ENTER(cudnnSetConvolutionMathType, SIM_NO_PRECONDITION);
    SIM_REQUIRE(math <= SL_CUDNN_TENSOR_OP_MATH || math == SL_CUDNN_FMA_MATH, "math %u is not simulated",
                math);
    ((sim_convolution *)sim_check_handle(conv, CONVOLUTION))->math = math;
    return 0;
}

/* Infers the shape of y from the other three descriptors. */
static sim_conv_problem infer_problem(sl_cudnn_tensor x, sl_cudnn_filter w, sl_cudnn_conv conv)
{
    sim_conv_problem p = {.x = *(sim_tensor *)sim_check_handle(x, TENSOR),
                          .w = *(sim_tensor *)sim_check_handle(w, FILTER),
                          .conv = *(sim_convolution *)sim_check_handle(conv, CONVOLUTION)};
    SIM_REQUIRE(p.x.n && p.w.n && p.conv.stride[0], "a descriptor is not set");
    SIM_REQUIRE(p.x.c == p.w.c * p.conv.groups && p.w.n % p.conv.groups == 0, "the channels do not agree");
    p.y = (sim_tensor){.type = p.x.type, .n = p.x.n, .c = p.w.n};
    for (int axis = 0; axis < 2; axis++) {
        int max_offset =
            p.x.size[axis] + 2 * p.conv.pad[axis] - ((p.w.size[axis] - 1) * p.conv.dilation[axis] + 1);
        SIM_REQUIRE(max_offset >= 0, "the filter does not fit");
        p.y.size[axis] = 1 + max_offset / p.conv.stride[axis];
    }
    return p;
}

sim_conv_problem sim_get_conv_problem(sl_cudnn_tensor x, sl_cudnn_filter w, sl_cudnn_conv conv,
                                      sl_cudnn_tensor y)
{
    sim_conv_problem p = infer_problem(x, w, conv);
    const sim_tensor *output = sim_check_handle(y, TENSOR);
    SIM_REQUIRE(output->n == p.y.n && output->c == p.y.c && output->size[0] == p.y.size[0] &&
                    output->size[1] == p.y.size[1],
                "y has the wrong shape");
    SIM_REQUIRE(p.w.type == p.x.type && output->type == p.x.type, "the data types differ");
    return p;
}

unsigned cudnnGetConvolution2dForwardOutputDim(sl_cudnn_conv conv, sl_cudnn_tensor x, sl_cudnn_filter filter,
                                               int *n, int *c, int *h, int *w)
{
    SIM_ENTER(cudnnGetConvolution2dForwardOutputDim, SIM_NO_PRECONDITION);
    sim_tensor y = infer_problem(x, filter, conv).y;
    *n = y.n, *c = y.c, *h = y.size[0], *w = y.size[1];
    return 0;
}
