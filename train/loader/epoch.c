/* Runs an epoch, or any pass over the records: prefetches batches into the ring buffer, and delivers them. */
#include <inttypes.h>
#include <stdckdint.h>
#include <stdlib.h>

#include "common/platform/clock.h"
#include "common/platform/cpu.h"
#include "common/platform/memory.h"
#include "train/ir/detection.h"
#include "train/loader/internal.h"
#include "train/loader/labels.h"

enum {
    RING_BYTES = 8 << 20, /* Slots beyond MIN_SLOTS are added only while they fit in this. */
    MIN_SLOTS = 3,
    PART_BYTES = 256 << 10,     /* Enough work to amortize the locking. */
    BYTES_PER_THREAD = 4 << 20, /* Of a batch. One thread converts this much in about a millisecond. */
    MIN_GPU_THREADS =
        4, /* A GPU leaves the cores idle, and may consume a small batch faster than one core produces it. */
};

static bool delivers_bytes(const sl_loader *loader)
{
    return loader->info.byte_normalization.mean != nullptr;
}

static size_t get_image_size(const sl_loader *loader)
{
    return loader->image_values * (delivers_bytes(loader) ? 1 : sizeof(float));
}

static void *get_image(const sl_loader *loader, size_t row)
{
    size_t batch_size = (size_t)loader->info.batch_size;
    return (char *)loader->images[row / batch_size] + row % batch_size * get_image_size(loader);
}

static uint64_t get_batch_position(const sl_loader *loader, uint64_t batch)
{
    return loader->first_position +
           (batch * loader->ranks + loader->rank) * (uint64_t)loader->info.batch_size;
}

static size_t count_batch_records(const sl_loader *loader, uint64_t batch)
{
    uint64_t batch_size = (uint64_t)loader->info.batch_size;
    return (size_t)SL_MIN(batch_size, loader->count - batch * batch_size);
}

/* An instance id is the box's index within its label group. */
static sl_status assign_instance_ids(const sl_loader *loader, sl_record *record, sl_error *err)
{
    if (record->box_count > (size_t)loader->info.max_boxes)
        return sl_fail(err, SL_INVALID,
                       "it has %zu boxes, but a sample of this database set the capacity to %d; make a store "
                       "of it with 'dbtool import'",
                       record->box_count, loader->info.max_boxes);
    for (size_t i = 1; i < record->box_count; i++) {
        sl_record_box *box = &record->boxes[i];
        box->original_id = box[-1].label == box->label ? box[-1].original_id + 1 : 0;
    }
    return SL_OK;
}

static void write_boxes(const sl_loader *loader, sl_box_list boxes, size_t image, float *rows)
{
    for (const sl_record_box *box = boxes.items; box < boxes.items + boxes.count;
         box++, rows += SL_BOX_VALUES) {
        float row[SL_BOX_VALUES] = {(float)image, (float)box->label, (float)box->original_id,
                                    box->xmin,    box->ymin,         box->xmax,
                                    box->ymax,    box->difficult};
        memcpy(rows, row, sizeof row);
    }
    for (size_t i = 0; i < loader->label_floats - boxes.count * SL_BOX_VALUES; i++)
        rows[i] = -1;
}

static sl_status transform_image(const sl_loader *loader, sl_transform_item *item, sl_loader_worker *scratch,
                                 void *image, sl_error *err)
{
    if (delivers_bytes(loader))
        return sl_transform_apply_bytes(&loader->transform, item, &scratch->transform, image, err);
    if (!loader->output_layout.needs_conversion)
        return sl_transform_apply(&loader->transform, item, &scratch->transform, image, err);
    SL_TRY(SL_RESERVE(scratch->interleaved, scratch->interleaved_capacity, loader->image_values, err));
    SL_TRY(sl_transform_apply(&loader->transform, item, &scratch->transform, scratch->interleaved, err));
    sl_output_layout_apply(&loader->output_layout, scratch->interleaved, image);
    return SL_OK;
}

static sl_status convert_record(sl_loader *loader, size_t row, uint64_t position, sl_loader_worker *scratch,
                                sl_error *err)
{
    sl_record *record = &scratch->record.view;
    SL_TRY(sl_labels_check(&loader->label_rule, record->datum.label, record->boxes, record->box_count, err));
    SL_TRY(assign_instance_ids(loader, record, err));
    if (loader->presize.height)
        SL_TRY(sl_presize_datum(loader->presize, loader->cache, loader->records[row], &scratch->presize,
                                &record->datum, err));
    sl_transform_item item = {.datum = &record->datum,
                              .boxes = {record->boxes, record->box_count},
                              .random = sl_order_get_random(&loader->order, position),
                              .cache = loader->cache,
                              .record = loader->records[row]};
    SL_TRY(transform_image(loader, &item, scratch, get_image(loader, row), err));
    loader->frames[row] = item.frame;
    if (loader->info.max_boxes)
        write_boxes(loader, item.boxes, row % (size_t)loader->info.batch_size,
                    loader->labels + row * loader->label_floats);
    else
        loader->labels[row] = (float)record->datum.label;
    return SL_OK;
}

static sl_status fill_row(sl_loader *loader, size_t row, uint64_t position, sl_loader_worker *scratch,
                          sl_error *err)
{
    uint64_t record = loader->records[row] = sl_order_get_record(&loader->order, position);
    SL_TRY(sl_source_read(loader->store, record, &scratch->record, err));
    return sl_source_prefix_error(loader->store, record, convert_record(loader, row, position, scratch, err),
                                  err);
}

static sl_status fill_part(void *context, sl_prefetch_job job, sl_error *err)
{
    sl_loader *loader = context;
    size_t batch_size = (size_t)loader->info.batch_size, count = count_batch_records(loader, job.batch);
    size_t first = (size_t)job.part * loader->rows_per_part,
           end = SL_MIN(first + loader->rows_per_part, batch_size);
    unsigned mode = sl_cpu_flush_denormals(); /* Every thread, including the caller, must use the same
                                                 floating-point mode. */
    sl_status status = SL_OK;
    for (size_t row = first; row < end && status == SL_OK; row++)
        status =
            fill_row(loader, (size_t)job.slot * batch_size + row,
                     get_batch_position(loader, job.batch) + row % count, &loader->scratch[job.worker], err);
    sl_cpu_restore_mode(mode);
    return status;
}

void sl_loader_plan_prefetch(sl_loader *loader, const sl_loader_options *options, bool decodes)
{
    size_t batch_size = (size_t)loader->info.batch_size,
           float_image_size = loader->image_values * sizeof(float);
    loader->rows_per_part = decodes ? 1 : SL_DIV_UP(PART_BYTES, float_image_size);
    int parts = (int)SL_DIV_UP(batch_size, loader->rows_per_part);
    int useful_threads =
        decodes ? parts : SL_MIN(parts, (int)SL_DIV_UP(batch_size * float_image_size, BYTES_PER_THREAD));
    if (options->bytes)
        useful_threads = SL_MAX(parts, MIN_GPU_THREADS);
    int max_threads = options->threads > 0 ? options->threads : sl_cpu_get_core_count();
    loader->plan = (sl_prefetch_plan){
        .slots = (int)SL_MAX(MIN_SLOTS,
                             SL_MIN(SL_MAX_RING_SLOTS, RING_BYTES / (batch_size * get_image_size(loader)))),
        .parts = parts,
        .threads = SL_MIN(max_threads, useful_threads),
        .fill = fill_part,
        .context = loader,
    };
}

static size_t count_ring_rows(const sl_loader *loader)
{
    return (size_t)loader->plan.slots * (size_t)loader->info.batch_size;
}

static size_t get_scratch_size(const sl_loader *loader)
{
    return ((size_t)loader->plan.threads + 1) * sizeof *loader->scratch;
}

void sl_loader_free_ring(sl_loader *loader)
{
    for (int i = 0; loader->scratch && i <= loader->plan.threads; i++) {
        sl_source_record_free(&loader->scratch[i].record);
        sl_transform_scratch_free(&loader->scratch[i].transform);
        sl_presize_scratch_free(&loader->scratch[i].presize);
        free(loader->scratch[i].interleaved);
    }
    sl_pages_free(loader->scratch, get_scratch_size(loader));
    for (int slot = 0; slot < loader->plan.slots; slot++) {
        sl_buffer_pool_release(loader->buffer_pool, loader->images[slot]);
        loader->images[slot] = nullptr;
    }
    sl_buffer_pool_close(loader->buffer_pool);
    free(loader->labels);
    free(loader->records);
    free(loader->frames);
    loader->frames = nullptr;
    loader->scratch = nullptr;
    loader->buffer_pool = nullptr;
    loader->labels = nullptr;
    loader->records = nullptr;
}

static sl_status allocate_ring(sl_loader *loader, sl_error *err)
{
    loader->scratch = sl_pages_alloc(get_scratch_size(loader));
    loader->buffer_pool = sl_buffer_pool_open((size_t)loader->info.batch_size * get_image_size(loader));
    bool has_images = loader->buffer_pool != nullptr;
    for (int slot = 0; slot < loader->plan.slots && has_images; slot++) {
        loader->images[slot] = sl_buffer_pool_acquire(loader->buffer_pool);
        has_images = loader->images[slot] != nullptr;
    }
    loader->labels = calloc(count_ring_rows(loader), loader->label_floats * sizeof *loader->labels);
    loader->frames = calloc(count_ring_rows(loader), sizeof *loader->frames);
    loader->records = calloc(count_ring_rows(loader), sizeof *loader->records);
    if (loader->scratch && has_images && loader->labels && loader->records && loader->frames)
        return SL_OK;
    sl_loader_free_ring(loader);
    return sl_fail(err, SL_NO_MEMORY, "%s: no memory for %s of batches; lower the batch size",
                   loader->info.source,
                   sl_format_size(count_ring_rows(loader) * get_image_size(loader)).text);
}

void sl_loader_end_pass(sl_loader *loader)
{
    sl_prefetch_stop(loader->prefetch);
    loader->prefetch = nullptr;
}

sl_status sl_loader_start(sl_loader *loader, uint64_t position, uint64_t count, sl_error *err)
{
    sl_loader_end_pass(loader);
    if (loader->packer)
        sl_packer_start(loader->packer, position / loader->ranks / (uint64_t)loader->info.batch_size, count);
    else if (!loader->buffer_pool)
        SL_TRY(allocate_ring(loader, err));
    loader->first_position = position;
    loader->count = count;
    loader->delivered = 0;
    loader->plan.batches = count ? (count - 1) / (uint64_t)loader->info.batch_size + 1 : 0;
    return loader->packer ? SL_OK : sl_prefetch_start(&loader->plan, &loader->prefetch, err);
}

sl_status sl_loader_start_epoch(sl_loader *loader, uint64_t epoch, sl_error *err)
{
    int64_t position;
    if (ckd_mul(&position, epoch, loader->info.records))
        return sl_fail(err, SL_USAGE, "epoch %" PRIu64 " is too large: its stream position overflows", epoch);
    return sl_loader_start(loader, (uint64_t)position, loader->epoch_records, err);
}

static sl_status get_next_packed_batch(sl_loader *loader, const sl_batch **batch, sl_error *err)
{
    double start_time = sl_clock_get_seconds();
    const sl_packed_batch *packed;
    SL_TRY(sl_packer_next(loader->packer, &packed, err));
    loader->wait_seconds += sl_clock_get_seconds() - start_time;
    loader->batch = (sl_batch){.packed = packed,
                               .records = packed->records,
                               .count = loader->info.batch_size,
                               .position = get_batch_position(loader, loader->delivered++)};
    *batch = &loader->batch;
    return SL_OK;
}

sl_status sl_loader_next(sl_loader *loader, const sl_batch **batch, sl_error *err)
{
    if (loader->packer)
        return get_next_packed_batch(loader, batch, err);
    if (!loader->prefetch)
        return sl_fail(err, SL_USAGE, "%s: the loader has not been started; start an epoch first",
                       loader->info.source);
    double start_time = sl_clock_get_seconds();
    sl_status status = sl_prefetch_next(loader->prefetch, &loader->slot, err);
    loader->wait_seconds += sl_clock_get_seconds() - start_time;
    SL_TRY(status);
    size_t row = (size_t)loader->slot * (size_t)loader->info.batch_size;
    loader->batch = (sl_batch){
        .images = delivers_bytes(loader) ? nullptr : get_image(loader, row),
        .bytes = delivers_bytes(loader) ? get_image(loader, row) : nullptr,
        .labels = loader->labels + row * loader->label_floats,
        .frames = loader->frames + row,
        .records = loader->records + row,
        .count = (int)count_batch_records(loader, loader->delivered),
        .position = get_batch_position(loader, loader->delivered),
    };
    loader->delivered++;
    *batch = &loader->batch;
    return SL_OK;
}

sl_status sl_loader_detach_images(sl_loader *loader, float **images, sl_buffer_pool **pool, sl_error *err)
{
    void *replacement = sl_buffer_pool_acquire(loader->buffer_pool);
    if (!replacement)
        return sl_fail(err, SL_NO_MEMORY,
                       "%s: no memory for another batch; release some, or lower the batch size",
                       loader->info.source);
    *images = loader->images[loader->slot];
    *pool = loader->buffer_pool;
    loader->images[loader->slot] = replacement;
    return SL_OK;
}
