#include "train/solver/fingerprint.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/random.h"
#include "formats/caffe/message/reflection.h"
#include "train/layers/layer.h"
#include "train/loader/source.h"

enum { SAMPLE_RECORDS = 256, SAMPLE_BYTES = 8 << 20, CHUNK_VALUES = 1 << 20 };

typedef struct entry {
    uint64_t digest;
    char description[120];
} entry;

/* Fields that hold a path or select a device. The content that they reference is compared instead. */
static const char *const local_fields[] = {
    "source",    "backend",           "mean_file", "root_folder", "label_map_file",  "name_size_file",
    "save_file", "save_output_param", "net",       "net_param",   "train_net",       "train_net_param",
    "test_net",  "test_net_param",    "weights",   "device_id",   "snapshot_prefix", "solver_mode"};

static bool is_enabled(const sl_fingerprint *fingerprint)
{
    return fingerprint->status == SL_OK && sl_process_group_get_size(fingerprint->group) > 1;
}

void sl_fingerprint_add_number(sl_fingerprint *fingerprint, uint64_t number, const char *format, ...)
{
    if (!is_enabled(fingerprint))
        return;
    entry next = {.digest = number};
    va_list args;
    va_start(args, format);
    vsnprintf(next.description, sizeof next.description, format, args);
    va_end(args);
    fingerprint->status = sl_buffer_append(&fingerprint->entries, &next, sizeof next, &fingerprint->error);
}

static uint64_t hash_message(const ProtobufCMessage *message, uint64_t digest);

static uint64_t hash_value(const sl_field *field, const void *value, uint64_t digest)
{
    if (field->type != PROTOBUF_C_TYPE_MESSAGE && field->type != PROTOBUF_C_TYPE_STRING)
        return XXH3_64bits_withSeed(value, sl_field_get_value_size(field), digest);
    const void *target = *(const void *const *)value;
    return field->type == PROTOBUF_C_TYPE_MESSAGE ? hash_message(target, digest)
                                                  : XXH3_64bits_withSeed(target, strlen(target), digest);
}

static uint64_t hash_field(const ProtobufCMessage *message, const sl_field *field, uint64_t digest)
{
    for (size_t i = 0; i < SL_COUNT(local_fields); i++)
        if (strcmp(field->name, local_fields[i]) == 0)
            return digest;
    if (!sl_field_is_set(message, field))
        return digest;
    const char *values = (const char *)message + field->offset;
    size_t count = 1;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        memcpy(&count, (const char *)message + field->quantifier_offset, sizeof count);
        memcpy(&values, (const char *)message + field->offset, sizeof values);
    }
    for (size_t i = 0; i < count; i++)
        digest =
            hash_value(field, values + i * sl_field_get_value_size(field), sl_random_hash(digest, field->id));
    return digest;
}

static uint64_t hash_message(const ProtobufCMessage *message, uint64_t digest)
{
    for (unsigned i = 0; i < message->descriptor->n_fields; i++)
        digest = hash_field(message, &message->descriptor->fields[i], digest);
    return digest;
}

void sl_fingerprint_add_settings(sl_fingerprint *fingerprint, const Caffe__SolverParameter *settings)
{
    const sl_message_type *type = settings->base.descriptor;
    for (const sl_field *field = type->fields; field < type->fields + type->n_fields; field++)
        sl_fingerprint_add_number(fingerprint, hash_field(&settings->base, field, 0), "the solver's %s",
                                  field->name);
}

void sl_fingerprint_add_sync_options(sl_fingerprint *fingerprint, sl_replica_sync_options options)
{
    sl_fingerprint_add_number(fingerprint, options.format, "--exchange");
    sl_fingerprint_add_number(fingerprint, (uint64_t)options.local_steps, "--local-steps");
}

static sl_status hash_label(void *digest, uint64_t, const sl_record_info *info, sl_error *)
{
    *(uint64_t *)digest = sl_random_hash(*(uint64_t *)digest, (uint64_t)info->label);
    return SL_OK;
}

/* A record that cannot be read is left for the loader to report. */
static uint64_t hash_sampled_records(sl_store *store, uint64_t digest)
{
    sl_buffer value = {0};
    sl_error ignored;
    uint64_t records = sl_store_count_records(store), bytes = 0;
    for (uint64_t i = 0; i < SL_MIN(records, SAMPLE_RECORDS) && bytes < SAMPLE_BYTES; i++) {
        if (sl_store_read(store, sl_random_permute_index(0, i, records), &value, &ignored) != SL_OK)
            continue;
        digest = XXH3_64bits_withSeed(value.data, value.size, digest);
        bytes += value.size;
    }
    sl_buffer_free(&value);
    return digest;
}

/* Only a store has a digest of all its records. Hashing all of any other source would take an epoch. */
static void add_data(sl_fingerprint *fingerprint, const sl_loader *loader, const char *role)
{
    sl_store *store = sl_loader_store(loader);
    const sl_store_summary *summary = sl_store_get_summary(store);
    uint64_t digest = sl_random_hash(summary->identity, summary->records);
    if (sl_source_is_list(store))
        fingerprint->status =
            sl_store_visit(store, 0, summary->records, hash_label, &digest, &fingerprint->error);
    if (sl_source_is_list(store) || summary->bare)
        digest = hash_sampled_records(store, digest);
    sl_fingerprint_add_number(fingerprint, digest, "the %s data", role);

    const sl_mean *mean = &sl_loader_get_transform(loader)->mean_image;
    size_t count = mean->values ? (size_t)mean->channels * (size_t)mean->height * (size_t)mean->width : 0;
    sl_fingerprint_add_number(fingerprint, XXH3_64bits(mean->values, count * sizeof(float)),
                              "the mean image of the %s data", role);
}

void sl_fingerprint_add_model(sl_fingerprint *fingerprint, const sl_model *model, const char *role)
{
    sl_fingerprint_add_number(fingerprint, model->options.seed, "the seed");
    sl_fingerprint_add_number(fingerprint, model->feed_count, "the number of data layers in the %s net",
                              role);
    for (size_t i = 0; i < model->feed_count && is_enabled(fingerprint); i++) {
        const sl_feed *feed = &model->feeds[i];
        sl_fingerprint_add_number(fingerprint, feed->loader != nullptr, "whether the %s data is there", role);
        if (feed->loader && is_enabled(fingerprint))
            add_data(fingerprint, feed->loader, role);
        sl_fingerprint_add_number(fingerprint, (uint64_t)feed->shape.batch, "the batch size of the %s net",
                                  role);
    }
    const sl_net_info *info = sl_net_get_info(model->net);
    sl_fingerprint_add_number(fingerprint, info->layer_count, "the number of layers in the %s net", role);
    for (size_t i = 0; i < info->layer_count && is_enabled(fingerprint); i++)
        sl_fingerprint_add_number(fingerprint, hash_message(&info->layers[i]->base, 0),
                                  "layer '%.64s' of the %s net", sl_layer_get_name(info->layers[i]), role);
    for (size_t i = 0; i < info->input_count; i++)
        sl_fingerprint_add_number(fingerprint, sl_shape_count_elements(&info->inputs[i].shape),
                                  "the size of input '%.64s' of the %s net", info->inputs[i].name, role);
    if (is_enabled(fingerprint))
        sl_fingerprint_add_number(fingerprint, sl_net_hash_constants(model->net),
                                  "the files that the %s net reads", role);
}

void sl_fingerprint_add_flat_buffer(sl_fingerprint *fingerprint, const sl_model *model, const float *flat,
                                    const char *description)
{
    if (!is_enabled(fingerprint))
        return;
    float *chunk = malloc(CHUNK_VALUES * sizeof *chunk);
    if (!chunk) {
        fingerprint->status = sl_fail_memory(&fingerprint->error);
        return;
    }
    uint64_t digest = 0;
    size_t count = sl_net_get_info(model->net)->flat_count;
    for (size_t done = 0; done < count && fingerprint->status == SL_OK; done += CHUNK_VALUES) {
        size_t bytes = SL_MIN(count - done, CHUNK_VALUES) * sizeof *chunk;
        fingerprint->status =
            sl_download(model->options.device, chunk, flat + done, bytes, &fingerprint->error);
        digest = fingerprint->status == SL_OK ? XXH3_64bits_withSeed(chunk, bytes, digest) : 0;
    }
    free(chunk);
    sl_fingerprint_add_number(fingerprint, digest, "%s", description);
}

/* Returns the description of the first entry that differs, or NULL. */
static const char *find_first_difference(const sl_buffer *a, const sl_buffer *b)
{
    for (size_t at = 0; at < SL_MIN(a->size, b->size); at += sizeof(entry))
        if (memcmp(a->data + at, b->data + at, sizeof(entry)) != 0)
            return ((const entry *)(a->data + at))->description;
    return a->size == b->size ? nullptr : "the command";
}

sl_status sl_fingerprint_compare(sl_fingerprint *fingerprint, sl_error *err)
{
    sl_buffer *gathered = nullptr;
    sl_status status = fingerprint->status;
    if (status != SL_OK)
        *err = fingerprint->error;
    else if (is_enabled(fingerprint))
        status = sl_process_group_all_gather(fingerprint->group, sl_buffer_get_bytes(&fingerprint->entries),
                                             &gathered, err);
    for (int rank = 1; gathered && status == SL_OK && rank < sl_process_group_get_size(fingerprint->group);
         rank++) {
        const char *description = find_first_difference(&gathered[0], &gathered[rank]);
        if (description)
            status = sl_fail(err, SL_INVALID,
                             "rank %d differs from rank 0 in %s; give every rank the same options, and files "
                             "with the same content",
                             rank, description);
    }
    sl_process_group_free_gathered(fingerprint->group, gathered);
    sl_buffer_free(&fingerprint->entries);
    return status;
}
