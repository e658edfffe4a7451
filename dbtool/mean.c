#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/progress.h"
#include "common/base/string_utils.h"
#include "common/base/thread_pool.h"
#include "common/image/resize.h"
#include "dbtool/commands.h"
#include "formats/caffe/blob.h"
#include "formats/caffe/record_image.h"

/* Computes the mean image. Records are decoded in parallel, then summed in order, so the result is
 * deterministic. */
typedef struct mean_slot {
    sl_buffer value, planes;
    sl_record record;
    sl_image_decoder decoder;
    sl_image image, resized;
    sl_datum pixels;
    sl_status status;
    sl_error err;
} mean_slot;

typedef struct mean_job {
    bool json;
    const char *resize;
    int64_t height, width; /* Zeros unless resizing. */
    sl_store *store;
    sl_pool *pool;
    mean_slot *slots;
    size_t slot_count;
    uint64_t batch_start;
    sl_mean mean;
    double *sums;         /* Caffe sums in floats, which lose precision past 65,000 images. */
    bool has_raw_records; /* Raw records cannot be converted to another channel count. */
} mean_job;

static sl_status unpack_pixels(const mean_job *job, mean_slot *slot, sl_error *err)
{
    const sl_datum *datum = &slot->record.datum;
    slot->pixels = *datum;
    if (!datum->encoded && !job->width)
        return SL_OK;
    if (!datum->data.size)
        return sl_fail(err, SL_UNSUPPORTED, "it holds floats, which cannot be resized; leave out --resize");
    /* Raw planes are not marked as RGB here, so they keep their order. */
    sl_decode_request request = {.channels = datum->channels};
    sl_image *image = &slot->image;
    SL_TRY(sl_datum_decode_image(&slot->decoder, datum, false, request, image, err));
    if (job->width) {
        SL_TRY(sl_image_resize(image, (int)job->height, (int)job->width, &slot->resized, err));
        image = &slot->resized;
    }
    SL_TRY(sl_buffer_resize(&slot->planes, sl_image_get_size(image), err));
    sl_image_to_planes(image, slot->planes.data);
    slot->pixels = (sl_datum){image->channels, image->height, image->width, .encoded = datum->encoded,
                              .data = sl_buffer_get_bytes(&slot->planes)};
    return SL_OK;
}

static sl_status load_record(const mean_job *job, uint64_t record, mean_slot *slot, sl_error *err)
{
    SL_TRY(read_record(job->store, record, &slot->value, &slot->record, err));
    sl_status status = unpack_pixels(job, slot, err);
    return status == SL_OK ? SL_OK : fail_in_record(err, status, job->store, record);
}

static void load_task(void *context, size_t task, int)
{
    const mean_job *job = context;
    mean_slot *slot = &job->slots[task];
    slot->status = load_record(job, job->batch_start + task, slot, &slot->err);
}

static size_t get_plane_size(const sl_mean *mean)
{
    return (size_t)mean->height * (size_t)mean->width;
}

/* Allocates the sums, or broadcasts grayscale sums to three channels at the first color image. */
static sl_status allocate_sums(mean_job *job, const sl_datum *datum, sl_error *err)
{
    job->mean = (sl_mean){datum->channels, datum->height, datum->width, nullptr};
    size_t area = get_plane_size(&job->mean);
    double *sums = calloc(area * (size_t)datum->channels, sizeof *sums);
    if (!sums)
        return sl_fail_memory(err);
    for (int channel = 0; job->sums && channel < datum->channels; channel++)
        memcpy(sums + channel * area, job->sums, area * sizeof *sums);
    free(job->sums);
    job->sums = sums;
    return SL_OK;
}

static void add_bytes(const uint8_t *restrict bytes, size_t count, double *restrict sums)
{
    size_t offset = 0;
    for (; offset + 16 <= count; offset += 16) /* A fixed-length loop is vectorized even at -O2. */
        for (size_t i = 0; i < 16; i++)
            sums[offset + i] += bytes[offset + i];
    for (; offset < count; offset++)
        sums[offset] += bytes[offset];
}

static void add_plane(const sl_datum *datum, size_t first, size_t area, double *sums)
{
    if (datum->data.size)
        add_bytes(datum->data.data + first, area, sums);
    else
        for (size_t i = 0; i < area; i++)
            sums[i] += sl_datum_get_float(datum, first + i);
}

static sl_status add_image(mean_job *job, const sl_datum *datum, sl_error *err)
{
    const sl_mean *mean = &job->mean;
    job->has_raw_records |= !datum->encoded;
    if (!job->sums)
        SL_TRY(allocate_sums(job, datum, err));
    bool same_size = datum->height == mean->height && datum->width == mean->width;
    if (!same_size || (job->has_raw_records && datum->channels != mean->channels))
        return sl_fail(err, SL_INVALID,
                       "it is %dx%dx%d but the first is %dx%dx%d; a mean needs images of one %s",
                       datum->channels, datum->height, datum->width, mean->channels, mean->height,
                       mean->width, same_size ? "kind" : "size, which --resize WxH gives");
    if (datum->channels > mean->channels)
        SL_TRY(allocate_sums(job, datum, err));
    size_t area = get_plane_size(mean);
    for (int channel = 0; channel < mean->channels; channel++)
        add_plane(datum, channel % datum->channels * area, area, job->sums + channel * area);
    return SL_OK;
}

static sl_status add_batch(mean_job *job, size_t count, sl_error *err)
{
    sl_pool_run(job->pool, count, load_task, job);
    for (size_t i = 0; i < count; i++) {
        const mean_slot *slot = &job->slots[i];
        if (slot->status != SL_OK)
            return sl_fail(err, slot->status, "%s", slot->err.message);
        sl_status status = add_image(job, &slot->pixels, err);
        if (status != SL_OK)
            return fail_in_record(err, status, job->store, job->batch_start + i);
    }
    return SL_OK;
}

static sl_status compute_average(mean_job *job, uint64_t records, sl_error *err)
{
    SL_TRY(sl_pool_open(0, &job->pool, err));
    size_t batch_size = 4 * (size_t)sl_pool_get_thread_count(job->pool);
    job->slots = calloc(batch_size, sizeof *job->slots);
    if (!job->slots)
        return sl_fail_memory(err);
    job->slot_count = batch_size;
    sl_progress progress = sl_progress_start("Averaging", "records", records);
    do {
        size_t count = (size_t)SL_MIN(batch_size, records - job->batch_start);
        SL_TRY(add_batch(job, count, err));
        sl_progress_add(&progress, count);
        job->batch_start += count;
    } while (job->batch_start < records);
    sl_progress_finish(&progress);
    size_t size = get_plane_size(&job->mean) * (size_t)job->mean.channels;
    job->mean.values = calloc(size, sizeof(float));
    if (!job->mean.values)
        return sl_fail_memory(err);
    for (size_t i = 0; i < size; i++)
        job->mean.values[i] = (float)(job->sums[i] / (double)records);
    return SL_OK;
}

static sl_status print_channel_means(const mean_job *job, uint64_t records, sl_error *err)
{
    size_t area = get_plane_size(&job->mean);
    json_t *values = json_array();
    int failed = 0;
    for (int channel = 0; channel < job->mean.channels; channel++) {
        double sum = 0;
        for (size_t i = 0; i < area; i++)
            /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): values has channels * area elements. */
            sum += job->mean.values[channel * area + i];
        failed |= json_array_append_new(values, sl_json_create_number(sum / (double)area));
        if (!job->json)
            printf("mean_value: %g\n", sum / (double)area);
    }
    sl_status status = failed ? sl_fail_memory(err) : SL_OK;
    if (status == SL_OK && job->json)
        status =
            sl_json_print(json_pack("{sI sO}", "records", (json_int_t)records, "mean_values", values), err);
    json_decref(values);
    return status;
}

static sl_status write_mean(sl_store *store, char **operands, void *settings, sl_error *err)
{
    SL_TRY(require_images(store, "a mean", err));
    mean_job *job = settings;
    uint64_t records = sl_store_count_records(store);
    job->store = store;
    if (job->resize && !sl_parse_dimensions(job->resize, &job->width, &job->height))
        return sl_fail(err, SL_USAGE, "--resize takes a size such as 256x256, not '%s'", job->resize);
    if (job->resize)
        SL_TRY(sl_image_check_size(job->height, job->width, err));
    SL_TRY(compute_average(job, records, err));
    if (operands[1])
        SL_TRY(sl_mean_write(operands[1], &job->mean, err));
    return print_channel_means(job, records, err);
}

static void free_job(mean_job *job)
{
    for (size_t i = 0; i < job->slot_count; i++) {
        mean_slot *slot = &job->slots[i];
        sl_buffer_free(&slot->value);
        sl_buffer_free(&slot->planes);
        sl_record_free(&slot->record);
        sl_image_decoder_free(&slot->decoder);
        sl_image_free(&slot->image);
        sl_image_free(&slot->resized);
    }
    sl_pool_close(job->pool);
    free(job->slots);
    free(job->mean.values);
    free(job->sums);
}

sl_status compute_mean(sl_store *store, char *output, sl_error *err)
{
    mean_job job = {0};
    sl_status status = write_mean(store, (char *[]){nullptr, output}, &job, err);
    free_job(&job);
    return status;
}

sl_status dbtool_mean(int argc, char **argv, sl_error *err)
{
    mean_job job = {0};
    const sl_option options[] = {
        {"resize", "WxH", "resize every image to this size first", .text = &job.resize},
        JSON_OPTION(job.json),
        {0},
    };
    const sl_syntax syntax = {
        .usage = "dbtool mean STORE OUT.binaryproto [options]",
        .description =
            "Writes the mean image, for a net's mean_file, and prints each channel's mean, for its "
            "mean_value.",
        .examples = "  dbtool mean data/cifar10/train data/cifar10/mean.binaryproto\n",
        .options = options,
        .min_operands = 2,
        .max_operands = 2,
    };
    sl_status status = run_on_store(&syntax, argc, argv, write_mean, &job, err);
    free_job(&job);
    return status;
}
