#include "train/loader/store_scan.h"

#include "common/base/random.h"
#include "common/image/decode.h"

enum { SAMPLE_RECORDS = 64, MIN_ESTIMATED_BOXES = 256 };

static sl_status sample_records(sl_store *store, sl_source_record *buffer, sl_source_scan *scan,
                                sl_error *err)
{
    uint64_t records = sl_store_count_records(store), sample_count = 0, bytes = 0;
    do {
        uint64_t record = sample_count ? 1 + sl_random_permute_index(0, sample_count - 1, records - 1) : 0;
        SL_TRY(sl_source_read(store, record, buffer, err));
        const sl_datum *datum = &buffer->view.datum;
        sl_image_info info = {.channels = datum->channels, .height = datum->height, .width = datum->width};
        if (datum->encoded)
            SL_TRY(sl_source_prefix_error(store, record, sl_image_probe(datum->data, &info, err), err));
        if (!sample_count++)
            *scan = (sl_source_scan){.image = {info.channels, info.height, info.width},
                                     .encoded = datum->encoded,
                                     .detection = buffer->view.detection,
                                     .floats = !datum->data.size};
        scan->image.channels = SL_MAX(scan->image.channels, info.channels);
        scan->max_boxes = (int)SL_MAX((size_t)scan->max_boxes, buffer->view.box_count);
        bytes += (uint64_t)info.channels * info.height * info.width;
    } while (sample_count < SL_MIN(records, SAMPLE_RECORDS) && (scan->encoded || scan->detection));
    scan->decoded_bytes = bytes / sample_count * records;
    return SL_OK;
}

static sl_status update_max_boxes(void *context, uint64_t, const sl_record_info *info, sl_error *)
{
    int *max_boxes = context;
    *max_boxes = (int)SL_MAX((size_t)*max_boxes, info->box_count);
    return SL_OK;
}

sl_status sl_source_scan_store(sl_store *store, sl_source_scan *scan, sl_error *err)
{
    sl_source_record buffer = {0};
    sl_status status = sample_records(store, &buffer, scan, err);
    sl_source_record_free(&buffer);
    if (status != SL_OK || !scan->detection)
        return status;
    if (sl_store_get_summary(store)->bare) {
        scan->max_boxes = SL_MAX(4 * scan->max_boxes, MIN_ESTIMATED_BOXES);
        return SL_OK;
    }
    scan->max_boxes = 1;
    return sl_store_visit(store, 0, sl_store_count_records(store), update_max_boxes, &scan->max_boxes, err);
}
