/* Fuzz targets for Caffe's text and binary protobufs, and for the nets built from them. */
#include <stdlib.h>
#include <string.h>

#include "formats/caffe/blob.h"
#include "formats/caffe/labelmap.h"
#include "formats/caffe/schema/solver.pb-c.h"
#include "tests/fuzz/text_mutations.h"
#include "train/backend/backend.h"
#include "train/model/net.h"

enum { NET, SOLVER, LABEL_MAP, TEXT_VARIANT_COUNT };
enum { MODEL, SOLVER_STATE, MEAN, BINARY_VARIANT_COUNT };
enum { MAX_TEXT = 4096, DEVICE_BYTES = 256 << 10 };

static const char legacy_net[] =
    "input: 'x' input_dim: [1, 1, 2, 2]\n"
    "layers { name: 'd' type: DATA top: 'd' data_param { source: 'D:\\train' scale: 1e-2f mirror: t } }\n"
    "layers < name: 'ip\\x41\\101\\u00e9\\ud83d\\ude00' \"b\" type: 14, bottom: 'x'; top: 'y' param: 'w'\n"
    "  blobs_lr: [1, -inf] weight_decay: 0 blob_share_mode: STRICT inner_product_param { num_output: 0x2 }\n"
    "  blobs { num: 1 channels: 1 height: 2 width: 1 data: [1, 2] } > # end";

static void add_schema_tokens(fuzz_list *dictionary, const ProtobufCMessageDescriptor *type)
{
    for (const ProtobufCFieldDescriptor *field = type->fields; field < type->fields + type->n_fields;
         field++) {
        sl_path token;
        bool is_message = field->type == PROTOBUF_C_TYPE_MESSAGE;
        REQUIRE_OK(sl_path_format(&token, &fuzz_error, is_message ? " %s {} " : " %s: 2 ", field->name));
        fuzz_add(dictionary, fuzz_string_to_bytes(token.text));
        if (is_message && field->descriptor != &caffe__v1_layer_parameter__descriptor)
            add_schema_tokens(dictionary, field->descriptor);
    }
}

static void add_prototxt_tokens(fuzz_list *dictionary)
{
    add_schema_tokens(dictionary, &caffe__net_parameter__descriptor);
    fuzz_add_tokens(dictionary,
                    "0|-1|65536|2147483647|4294967295|9223372036854775807|1e38|nan|inf|true|false|"
                    "\\u|\\x|\\\\|\xef\xbb\xbf|\xe2\x80\x9c|: [|, ");
}

static void add_file_seed(fuzz_list *seeds, uint8_t variant, const char *path)
{
    sl_buffer content = fuzz_read_file(path);
    fuzz_add_variant(seeds, variant, sl_buffer_get_bytes(&content));
    sl_buffer_free(&content);
}

static void seed_prototxt(fuzz_list *seeds, fuzz_list *dictionary)
{
    add_file_seed(seeds, NET, "examples/fashion-mnist/net.prototxt");
    add_file_seed(seeds, SOLVER, "examples/ssd/solver.prototxt");
    fuzz_add_variant(seeds, NET, FUZZ_BYTES(legacy_net));
    fuzz_add_variant(seeds, SOLVER,
                     FUZZ_BYTES("solver_type: ADAM test_net_param { input: 'x' input_shape { dim: 1 } }"));
    fuzz_add_variant(seeds, LABEL_MAP,
                     FUZZ_BYTES("item { name: 'background' label: 0 } item { display_name: 'a' label: 3 }"));
    add_prototxt_tokens(dictionary);
}

/* Serialization traverses everything that the parser built. */
static sl_buffer serialize_document(const sl_document *document)
{
    const ProtobufCMessage *root = sl_document_get_root(document);
    sl_buffer bytes = {0};
    REQUIRE_OK(sl_buffer_resize(&bytes, protobuf_c_message_get_packed_size(root), &fuzz_error));
    REQUIRE(protobuf_c_message_pack(root, bytes.data) == bytes.size);
    return bytes;
}

static bool read_label_map(sl_bytes text)
{
    sl_labelmap map;
    bool valid = sl_labelmap_read(fuzz_write_file("labelmap", text).text, &map, &fuzz_error) == SL_OK;
    for (size_t label = 0; valid && label < map.count; label++)
        REQUIRE(map.names[label] && map.display_names[label]);
    sl_labelmap_free(&map);
    return valid;
}

static bool run_prototxt(sl_bytes input)
{
    int variant = fuzz_consume_variant(&input) % TEXT_VARIANT_COUNT;
    if (variant == LABEL_MAP)
        return read_label_map(input);
    const ProtobufCMessageDescriptor *type =
        variant == NET ? &caffe__net_parameter__descriptor : &caffe__solver_parameter__descriptor;
    sl_document *document;
    if (sl_document_parse_text("input", input, type, &document, &fuzz_error) != SL_OK) {
        REQUIRE(sl_starts_with(fuzz_error.message, "input"));
        return false;
    }
    sl_buffer bytes = serialize_document(document);
    sl_buffer_free(&bytes);
    sl_document_close(document);
    return true;
}

const fuzz_target fuzz_prototxt = {"prototxt", MAX_TEXT, seed_prototxt, run_prototxt, fuzz_mutate_layer};

/* A device with a small allocation limit, whose allocations the sanitizer tracks individually. */
static void *allocate_device_memory(sl_device *, size_t bytes)
{
    return bytes <= DEVICE_BYTES ? calloc(bytes + SL_HOST_PADDING, 1) : nullptr;
}

static void free_device_memory(sl_device *, void *memory, size_t)
{
    free(memory);
}

static sl_status describe_data(void *, const Caffe__LayerParameter *layer, sl_batch_shape *shape, sl_error *)
{
    *shape = (sl_batch_shape){2, 3, 16, 16, layer->annotated_data_param ? 4 : 0};
    return SL_OK;
}

/* Opens a net and passes it to `callback`, unless that is NULL. */
static bool try_open_net(sl_bytes text, bool training, sl_status (*callback)(sl_net *net))
{
    sl_document *document;
    if (sl_document_parse_text("input", text, &caffe__net_parameter__descriptor, &document, &fuzz_error) !=
        SL_OK)
        return false;
    sl_memory_ops memory = sl_host_memory;
    memory.alloc = allocate_device_memory;
    memory.release = free_device_memory;
    sl_backend backend = sl_backend_ref;
    backend.memory = &memory;
    sl_net_options options = {.phase = training ? CAFFE__PHASE__TRAIN : CAFFE__PHASE__TEST,
                              .backward = training,
                              .describe_data = describe_data};
    REQUIRE_OK(sl_device_open_backend(&backend, &(sl_device_options){0}, &options.device, &fuzz_error));
    sl_net *net;
    sl_status status = sl_net_open(document, sl_document_get_root(document), &options, &net, &fuzz_error);
    if (status == SL_OK) {
        status = callback ? callback(net) : SL_OK;
        sl_net_close(net);
    }
    sl_device_close(options.device);
    sl_document_close(document);
    return status == SL_OK;
}

static bool run_net(sl_bytes input)
{
    bool training = fuzz_consume_variant(&input) % 2;
    return try_open_net(input, training, nullptr);
}

/* Each paragraph of the layer test files is a net followed by its expected results. */
static void add_test_nets(fuzz_list *seeds, const char *path)
{
    sl_buffer nets = fuzz_read_file(path);
    for (sl_bytes rest = sl_buffer_get_bytes(&nets); rest.size;) {
        sl_bytes net = fuzz_consume_until(&rest, "\n\n");
        net = fuzz_consume_until(&net, "\n#");
        bool training = seeds->count % 2;
        if (net.size < MAX_TEXT && try_open_net(net, training, nullptr))
            fuzz_add_variant(seeds, training, net);
    }
    sl_buffer_free(&nets);
}

static void seed_net(fuzz_list *seeds, fuzz_list *dictionary)
{
    add_test_nets(seeds, "tests/unit/train/layers/nets.txt");
    add_test_nets(seeds, "tests/unit/train/layers/random_nets.txt");
    static const char detector[] =
        "layer { type: 'AnnotatedData' top: ['x', 'boxes'] annotated_data_param {} }\n"
        "layer { type: 'Convolution' bottom: 'x' top: 'c' convolution_param { num_output: 4 kernel_size: 15 "
        "} }\n"
        "layer { type: 'Permute' bottom: 'c' top: 'p' permute_param { order: [0, 2, 3, 1] } }\n"
        "layer { type: 'Flatten' bottom: 'p' top: 'f' }\n"
        "layer { type: 'PriorBox' bottom: ['c', 'x'] top: 'priors' prior_box_param { min_size: 4 } }\n"
        "layer { type: 'MultiBoxLoss' bottom: ['f', 'f', 'priors', 'boxes'] top: 'loss'\n"
        "        include { phase: TRAIN } multibox_loss_param { num_classes: 4 } }\n"
        "layer { type: 'DetectionOutput' bottom: ['f', 'f', 'priors'] top: 'found'\n"
        "        include { phase: TEST } detection_output_param { num_classes: 4 keep_top_k: 5 } }";
    for (uint8_t training = 0; training < 2; training++)
        fuzz_add_variant(seeds, training, FUZZ_BYTES(detector));
    add_prototxt_tokens(dictionary);
}

const fuzz_target fuzz_net = {"net", MAX_TEXT, seed_net, run_net, fuzz_mutate_layer};

#define CONVOLUTION(settings)                                                                                \
    "input: 'x' input_shape { dim: [1, 2, 2, 2] }\n"                                                         \
    "layer { name: 'c' type: 'Convolution' bottom: 'x' top: 'y'\n"                                           \
    "        convolution_param { num_output: 2 kernel_size: 2 " settings " } }\n"
#define CLASSIFIER                                                                                           \
    "layer { name: 'ip' type: 'InnerProduct' bottom: 'y' top: 'z' inner_product_param { num_output: 1 } }"

/* The weights of batch_norm_net load into plain_net through BatchNorm folding. */
static const char plain_net[] = CONVOLUTION("") CLASSIFIER;
static const char batch_norm_net[] =
    CONVOLUTION("bias_term: false") "layer { name: 'bn' type: 'BatchNorm' bottom: 'y' top: 'y' }\n"
                                    "layer { name: 's' type: 'Scale' bottom: 'y' top: 'y' }\n" CLASSIFIER;

static sl_status save_weights(sl_net *net)
{
    return sl_net_save_weights(net, nullptr, fuzz_get_path("binary").text, &fuzz_error);
}

static sl_status load_weights(sl_net *net)
{
    return sl_net_load_weights(net, fuzz_get_path("binary").text, &fuzz_error);
}

static void add_serialized_seed(fuzz_list *seeds, uint8_t variant, const ProtobufCMessageDescriptor *type,
                                const char *text)
{
    sl_document *document;
    REQUIRE_OK(sl_document_parse_text("seed", fuzz_string_to_bytes(text), type, &document, &fuzz_error));
    sl_buffer bytes = serialize_document(document);
    fuzz_add_variant(seeds, variant, sl_buffer_get_bytes(&bytes));
    sl_buffer_free(&bytes);
    sl_document_close(document);
}

static void seed_weights(fuzz_list *seeds, fuzz_list *dictionary)
{
    for (int has_batch_norm = 0; has_batch_norm < 2; has_batch_norm++) {
        REQUIRE(try_open_net(fuzz_string_to_bytes(has_batch_norm ? batch_norm_net : plain_net), false,
                             save_weights));
        add_file_seed(seeds, MODEL, fuzz_get_path("binary").text);
    }
    /* A V1 layer, with legacy shapes. */
    fuzz_add_variant(seeds, MODEL,
                     FUZZ_BYTES("\x12\x2f\x22\x02ip\x28\x0e\x3d\0\0\x80\x3f"
                                "\x32\x12\x08\1\x10\1\x18\1\x20\2\x2a\x08xxxxyyyy"
                                "\x32\x0e\x08\1\x10\1\x18\1\x20\1\x2a\x04zzzz"));
    add_serialized_seed(seeds, SOLVER_STATE, &caffe__solver_state__descriptor,
                        "iter: 5 learned_net: 'a' history { shape { dim: 2 } double_data: [1, 2] }");
    add_serialized_seed(seeds, MEAN, &caffe__blob_proto__descriptor, "shape { dim: [2, 1, 1] } data: [1, 2]");
    add_serialized_seed(seeds, MEAN, &caffe__blob_proto__descriptor,
                        "num: 1 channels: 1 height: 1 width: 1 data: 1");
    fuzz_add_tokens(dictionary,
                    "\xff\xff\xff\xff\x07|\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01|\xa2\x06|\x92\x03|"
                    "\x1a\x01x|\x20\x01|\x3a\x02\x08\x01|\x89HDF");
}

static bool read_solver_state(const char *path)
{
    sl_document *document;
    if (sl_document_read_binary(path, &caffe__solver_state__descriptor, &document, &fuzz_error) != SL_OK)
        return false;
    const Caffe__SolverState *state = sl_document_get_root(document);
    float values[2];
    for (size_t i = 0; i < state->n_history; i++)
        if (sl_blob_check_shape(state->history[i], &(int){SL_COUNT(values)}, 1, &fuzz_error) == SL_OK)
            (void)sl_blob_read_values(state->history[i], values, SL_COUNT(values), &fuzz_error);
    sl_document_close(document);
    return true;
}

static bool run_weights(sl_bytes input)
{
    int variant = fuzz_consume_variant(&input) % BINARY_VARIANT_COUNT;
    sl_path path = fuzz_write_file("binary", input);
    if (variant == MODEL)
        return try_open_net(FUZZ_BYTES(plain_net), false, load_weights);
    if (variant == SOLVER_STATE)
        return read_solver_state(path.text);
    sl_mean mean;
    if (sl_mean_read(path.text, &mean, &fuzz_error) != SL_OK)
        return false;
    fuzz_touch_memory(mean.values,
                      (size_t)mean.channels * (size_t)mean.height * (size_t)mean.width * sizeof(float));
    free(mean.values);
    return true;
}

const fuzz_target fuzz_weights = {"weights", 2048, seed_weights, run_weights, nullptr};
