/* Batches that the API caller owns. The images are the loader's buffers; only the labels are copied. */
#include <stdlib.h>

#include "train/ir/detection.h"
#include "train/loader/loader.h"

enum { CORNERS = 4 };

typedef struct owned_batch {
    sl_image_batch batch;
    float *images;
    sl_buffer_pool *pool;
    int64_t storage[]; /* The other arrays, largest element type first. */
} owned_batch;

static owned_batch *allocate_batch(size_t count, size_t max_boxes)
{
    size_t labels = count * SL_MAX(max_boxes, 1), boxes = count * max_boxes;
    owned_batch *owned =
        calloc(1, sizeof *owned + (labels + count) * sizeof(int64_t) + count * sizeof(int32_t) +
                      boxes * (CORNERS * sizeof(float) + sizeof(bool)));
    if (!owned)
        return nullptr;
    sl_image_batch *batch = &owned->batch;
    batch->count = (int32_t)count;
    batch->labels = owned->storage;
    batch->records = (uint64_t *)(batch->labels + labels);
    if (max_boxes) {
        batch->box_counts = (int32_t *)(batch->records + count);
        batch->boxes = (float *)(batch->box_counts + count);
        batch->difficult = (bool *)(batch->boxes + boxes * CORNERS);
    }
    return owned;
}

static void copy_boxes(const float *row, size_t max_boxes, sl_image_batch *batch)
{
    for (size_t i = 0; i < (size_t)batch->count * max_boxes; i++, row += SL_BOX_VALUES) {
        batch->labels[i] = (int64_t)row[SL_BOX_LABEL];
        if (row[SL_BOX_IMAGE] < 0)
            continue;
        batch->box_counts[i / max_boxes]++;
        memcpy(batch->boxes + i * CORNERS, row + SL_BOX_CORNERS, CORNERS * sizeof *row);
        batch->difficult[i] = row[SL_BOX_DIFFICULT] != 0;
    }
}

sl_status sl_loader_take(sl_loader *loader, sl_image_batch **batch, sl_error *err)
{
    const sl_batch *next;
    SL_TRY(sl_loader_next(loader, &next, err));
    size_t count = (size_t)next->count, max_boxes = (size_t)sl_loader_get_info(loader)->max_boxes;
    owned_batch *owned = allocate_batch(count, max_boxes);
    sl_status status =
        owned ? sl_loader_detach_images(loader, &owned->images, &owned->pool, err) : sl_fail_memory(err);
    if (status != SL_OK) {
        free(owned);
        return status;
    }
    owned->batch.images = owned->images;
    memcpy(owned->batch.records, next->records, count * sizeof *next->records);
    if (max_boxes)
        copy_boxes(next->labels, max_boxes, &owned->batch);
    else
        for (size_t i = 0; i < count; i++)
            owned->batch.labels[i] = (int64_t)next->labels[i];
    *batch = &owned->batch;
    return SL_OK;
}

void sl_image_batch_release(sl_image_batch *batch)
{
    owned_batch *owned = (owned_batch *)batch;
    if (owned)
        sl_buffer_pool_release(owned->pool, owned->images);
    free(owned);
}
