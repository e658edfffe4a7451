/* Checks our declarations and kernels against the real CUDA toolkit, as far as possible without a GPU. The
 * build defines TOOLKIT as its directory, if it is installed. */
#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "common/platform/library.h"
#include "tests/support/test.h"
#include "train/backend/backend.h"
#include "train/backend/cuda/compile.h"
#include "train/backend/cuda/cudnn.h"
#include "train/backend/cuda/kernels/launch.h"
#include "train/model/internal.h"
#include "train/model/synthetic_input.h"

#ifdef TOOLKIT
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>
#include <nvrtc.h>

#define SAME_TYPE(a, b) __builtin_types_compatible_p(__typeof__(a), __typeof__(b))
#define CHECK_FUNCTION(result, symbol, parameters)                                                           \
    static_assert(SAME_TYPE(&(symbol), ((sl_cuda_api *)0)->symbol), #symbol);
#define CHECK_CONSTANT(name, value) static_assert((int)(name) == SL_##name, #name);
#define SAME_FIELD(toolkit_type, field)                                                                      \
    (offsetof(toolkit_type, field) == offsetof(sl_cudnn_algo_perf, field) &&                                 \
     SAME_TYPE(((toolkit_type *)0)->field, ((sl_cudnn_algo_perf *)0)->field))
#define CHECK_ALGO_PERF(toolkit_type)                                                                        \
    CHECK(sizeof(toolkit_type) == sizeof(sl_cudnn_algo_perf) && SAME_FIELD(toolkit_type, algo) &&            \
          SAME_FIELD(toolkit_type, status) && SAME_FIELD(toolkit_type, time) &&                              \
          SAME_FIELD(toolkit_type, memory) && SAME_FIELD(toolkit_type, determinism) &&                       \
          SAME_FIELD(toolkit_type, mathType))

TEST(declarations_match_the_headers)
{
    SL_CUDA_FUNCTIONS(CHECK_FUNCTION)
    SL_CUDA_CONSTANTS(CHECK_CONSTANT)
    CHECK_ALGO_PERF(cudnnConvolutionFwdAlgoPerf_t);
    CHECK_ALGO_PERF(cudnnConvolutionBwdDataAlgoPerf_t);
    CHECK_ALGO_PERF(cudnnConvolutionBwdFilterAlgoPerf_t);
}

static const char *const toolkit = TOOLKIT;
#else
TEST(declarations_match_the_headers)
{
    skip();
}

static const char *const toolkit = nullptr;
#endif

#if defined(TOOLKIT) && __has_include(<nccl.h>)
#include <nccl.h>

/* ncclUniqueId has no struct tag that ours could share, so it is substituted for ours once the layouts are
 * known to match. */
static_assert(sizeof(ncclUniqueId) == sizeof(sl_nccl_id) &&
                  SAME_TYPE(((ncclUniqueId *)0)->internal, ((sl_nccl_id *)0)->internal),
              "ncclUniqueId");
#define sl_nccl_id ncclUniqueId
/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a type. */
#define CHECK_NCCL_FUNCTION(result, symbol, parameters) CHECK(SAME_TYPE(&(symbol), result(*) parameters));

TEST(nccl_declarations_match_its_header){SL_NCCL_FUNCTIONS(CHECK_NCCL_FUNCTION)
                                             SL_NCCL_CONSTANTS(CHECK_CONSTANT)}
#else
TEST(nccl_declarations_match_its_header)
{
    skip();
}
#endif

static sl_cuda_api api;

/* The toolkit's directory need not be on the library path. */
static void load_library(sl_cuda_library library_id, const char *file)
{
    sl_library *library;
    if (!toolkit) {
        skip();
        return;
    }
    const char *path = test_format_string("%s/lib64/%s", toolkit, file);
    if (sl_file_get_kind(path) == SL_FILE)
        CHECK_OK(sl_library_open((sl_library_names){path, path}, &library, &err));
    CHECK_OK(sl_cuda_load(&api, library_id, &err));
}

static bool contains_string(const sl_buffer *image, const char *name)
{
    for (size_t offset = 0, size = strlen(name) + 1; offset + size <= image->size; offset++)
        if (memcmp(image->data + offset, name, size) == 0)
            return true;
    return false;
}

TEST(every_kernel_compiles)
{
#define KERNEL_NAME(name) ".text.sl_kernel_" #name,
    static const char *const sections[] = {SL_CUDA_KERNELS(KERNEL_NAME)};
    static const int architectures[] = {75, 80, 90};
    load_library(SL_NVRTC, "libnvrtc.so");
    for (size_t i = 0; i < SL_COUNT(architectures); i++) {
        sl_buffer image = {0};
        CHECK_OK(sl_cuda_compile(&api, architectures[i], &image, &err));
        for (size_t j = 0; j < SL_COUNT(sections); j++)
            if (!contains_string(&image, sections[j]))
                FAIL("the cubin for sm_%d lacks %s", architectures[i], sections[j]);
        sl_buffer_free(&image);
    }
}

static sl_status describe_data(void *document, const Caffe__LayerParameter *layer, sl_batch_shape *shape,
                               sl_error *error)
{
    const char *path = sl_document_get_path(document);
    bool is_mnist = strstr(path, "mnist");
    int side = is_mnist ? 28 : strstr(path, "cifar") ? 32 : 300;
    *shape = (sl_batch_shape){layer->data_param ? 0 : 32,
                              strstr(path, "siamese") ? 2
                              : is_mnist              ? 1
                                                      : 3,
                              side, side, 0};
    return sl_synthetic_input_infer_shape(document, layer, shape, error);
}

static size_t describe_convolutions(const sl_graph *graph, const char *path)
{
    size_t count = 0;
    for (const sl_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        for (sl_number_format format = SL_FP32; op->kind == SL_OP_CONV && format <= SL_BF16; format++) {
            sl_cudnn_descriptors shapes;
            if (sl_cudnn_create_descriptors(&api, &op->conv, format, &shapes, &err) != SL_OK)
                FAIL("%s, layer %d: %s", path, op->layer, err.message);
            sl_cudnn_free_descriptors(&api, &shapes);
        }
        count += op->kind == SL_OP_CONV;
    }
    return count;
}

/* Only lowers the layers, since initializing real nets' weights is slow. An unsupported image source is
 * treated as a Data layer, and any other unsupported layer ends the net. */
static size_t check_net(sl_document *document, Caffe__Phase phase)
{
    Caffe__NetParameter *definition = sl_document_get_root(document);
    for (size_t i = 0; i < definition->n_layer; i++)
        if (definition->layer[i]->window_data_param)
            definition->layer[i]->type = "Data";
    sl_device device = {.backend = &sl_backend_ref, .threads = 1};
    sl_net *net = calloc(1, sizeof *net);
    CHECK(net);
    net->document = document;
    net->definition = definition;
    net->options =
        (sl_net_options){&device, phase, .quiet = true, .describe_data = describe_data, .context = document};
    sl_status status = sl_net_select_layers(net, &err);
    size_t expected = 0;
    for (size_t i = 0; i < net->info.layer_count; i++)
        expected += strcmp(net->info.layers[i]->type, "Convolution") == 0;
    if (status == SL_OK)
        status = sl_net_match_shared_layers(net, &err);
    if (status == SL_OK)
        status = sl_net_lower_layers(net, &err);
    size_t count = describe_convolutions(&net->graph, sl_document_get_path(document));
    if (count < expected && status == SL_UNSUPPORTED)
        print_message("%d skipped: %s\n", (int)(expected - count), err.message);
    else if (count < expected)
        FAIL("only %zu of %zu convolutions: %s", count, expected, status == SL_OK ? "" : err.message);
    sl_net_close(net);
    return count;
}

static size_t check_directory(const char *directory)
{
    sl_directory_listing listing;
    size_t count = 0;
    CHECK_OK(sl_list_directory(directory, &listing, &err));
    for (const sl_directory_entry *entry = listing.entries; entry < listing.entries + listing.count;
         entry++) {
        const char *path = test_format_string("%s/%s", directory, entry->name);
        if (entry->kind == SL_DIRECTORY)
            count += check_directory(path);
        if (!sl_ends_with_ignore_case(path, ".prototxt") || strstr(entry->name, "solver") ||
            strstr(entry->name, "labelmap") || strstr(entry->name, "template"))
            continue;
        sl_document *document;
        CHECK_OK(sl_document_read_text(path, &caffe__net_parameter__descriptor, &document, &err));
        bool is_training = strstr(entry->name, "train");
        count += check_net(document, is_training ? CAFFE__PHASE__TRAIN : CAFFE__PHASE__TEST);
        sl_document_close(document);
    }
    sl_directory_listing_free(&listing);
    return count;
}

TEST(cudnn_accepts_every_convolution_of_the_published_nets)
{
    load_library(SL_CUDNN, "libcudnn.so.9");
    size_t count = check_directory(test_require_data_file("nets"));
    print_message("%d convolutions\n", (int)count);
    CHECK(count > 0);
}

TEST_MAIN(cmocka_unit_test(declarations_match_the_headers),
          cmocka_unit_test(nccl_declarations_match_its_header), cmocka_unit_test(every_kernel_compiles),
          cmocka_unit_test(cudnn_accepts_every_convolution_of_the_published_nets))
