/* protobuf-c recurses once per level of known message and never into unknown fields. The schema has no
 * recursive message, so the stack depth is bounded for any file. */
#include "formats/caffe/wire.h"

#include <string.h>

#include "formats/caffe/schema/solver.pb-c.h"
#include "formats/caffe/schema/weights.pb-c.h"

/* Two bytes of a corrupt file can unpack to a message of hundreds; a valid file is nearly all floats. */
typedef struct memory_budget {
    sl_arena *arena;
    uint64_t remaining_bytes;
    bool out_of_memory;
} memory_budget;

static void *allocate_within_budget(void *context, size_t size)
{
    memory_budget *budget = context;
    uint64_t cost = (uint64_t)size + 16; /* The arena's alignment padding. */
    if (cost > budget->remaining_bytes)
        return nullptr;
    budget->remaining_bytes -= cost;
    void *block = sl_arena_alloc(budget->arena, 1, size);
    budget->out_of_memory |= !block;
    return block;
}

static void skip_free(void *, void *)
{
}

/* SL_CORRUPT sets no message. */
static sl_status unpack_root(sl_document *document, sl_bytes bytes, const sl_message_type *type,
                             sl_error *err)
{
    memory_budget budget = {.arena = &document->arena,
                            .remaining_bytes = 3 * (uint64_t)bytes.size + (64 << 20)};
    ProtobufCAllocator allocator = {
        .alloc = allocate_within_budget, .free = skip_free, .allocator_data = &budget};
    document->root = protobuf_c_message_unpack(type, &allocator, bytes.size, bytes.data);
    if (document->root)
        return SL_OK;
    sl_arena_free(&document->arena);
    return budget.out_of_memory ? sl_fail_memory(err) : SL_CORRUPT;
}

static sl_status add_layer(sl_document *document, Caffe__NetParameter *net, void *weights_layer,
                           sl_error *err)
{
    void *layer =
        sl_reflection_create_message(document, &caffe__layer_parameter__descriptor, (sl_position){0}, err);
    if (!layer)
        return SL_NO_MEMORY;
    SL_TRY(sl_reflection_copy_fields(document, layer, weights_layer, err));
    return sl_reflection_set_field(document, net, sl_field_find_by_name(net, "layer"), &layer, err);
}

static sl_status unpack_weights_only(sl_document *document, sl_bytes bytes, sl_error *err)
{
    SL_TRY(unpack_root(document, bytes, &caffe__weights__descriptor, err));
    Caffe__Weights *weights = document->root;
    Caffe__NetParameter *net =
        sl_reflection_create_message(document, &caffe__net_parameter__descriptor, (sl_position){0}, err);
    if (!net)
        return SL_NO_MEMORY;
    document->root = net;
    net->name = weights->name;
    for (size_t i = 0; i < weights->n_layers; i++) {
        Caffe__Weights__V1Layer *v1_layer = weights->layers[i];
        if (v1_layer->n_blobs || (v1_layer->layer && v1_layer->layer->n_blobs))
            SL_TRY(add_layer(document, net, v1_layer->layer ? (void *)v1_layer->layer : v1_layer, err));
    }
    for (size_t i = 0; i < weights->n_layer; i++)
        if (weights->layer[i]->n_blobs)
            SL_TRY(add_layer(document, net, weights->layer[i], err));
    return net->n_layer ? SL_OK : SL_CORRUPT;
}

static const char *get_file_type_name(const sl_message_type *type)
{
    if (type == &caffe__net_parameter__descriptor)
        return ".caffemodel";
    if (type == &caffe__solver_state__descriptor)
        return ".solverstate";
    return type == &caffe__blob_proto__descriptor ? ".binaryproto" : type->short_name;
}

static const char *diagnose_parse_failure(sl_bytes bytes)
{
    static const struct {
        const char *magic, *cause;
    } signatures[] = {
        {"\x89HDF", "it is in HDF5 format; have Caffe save it with snapshot_format: BINARYPROTO"},
        {"version https://git-lfs", "it is a Git LFS pointer; run 'git lfs pull'"},
        {"<", "it is a web page; download the file itself"},
        {"\x1f\x8b", "it is compressed; unpack it first"},
        {"PK\x03\x04", "it is a zip archive; unpack it first"},
    };
    if (!bytes.size)
        return "it is empty; copy or download it again";
    for (size_t i = 0; i < SL_COUNT(signatures); i++) {
        size_t length = strlen(signatures[i].magic);
        if (bytes.size >= length && memcmp(bytes.data, signatures[i].magic, length) == 0)
            return signatures[i].cause;
    }
    return "it is corrupt, truncated or another file type; check the path, or copy it again";
}

sl_status sl_wire_parse(sl_document *document, sl_bytes bytes, const sl_message_type *type, sl_error *err)
{
    sl_status status = bytes.size ? unpack_root(document, bytes, type, err) : SL_CORRUPT;
    if (status == SL_CORRUPT && type == &caffe__net_parameter__descriptor)
        status = unpack_weights_only(document, bytes, err);
    if (status == SL_CORRUPT)
        return sl_fail(err, status, "%s: not a valid %s: %s", document->path, get_file_type_name(type),
                       diagnose_parse_failure(bytes));
    return status;
}
