/* Public API: reads and decodes a store's records one at a time. */
#include <stdlib.h>

#include "formats/caffe/record_image.h"
#include "train/api/common.h"
#include "train/loader/source.h"

typedef struct owned_example {
    sl_example example;
    sl_image image;
    sl_arena arena;
} owned_example;

uint64_t sl_store_record_count(const sl_store *store)
{
    return sl_store_count_records(store);
}

size_t sl_store_class_count(const sl_store *store)
{
    return sl_store_get_summary(store)->class_count;
}

const char *sl_store_class_name(const sl_store *store, int32_t label)
{
    return label >= 0 && (size_t)label < sl_store_class_count(store)
               ? sl_store_get_summary(store)->class_names[label]
               : nullptr;
}

static const char *copy_text(sl_arena *arena, sl_bytes text)
{
    return text.size ? sl_arena_strndup(arena, (const char *)text.data, text.size) : "";
}

static sl_status copy_names(void *context, uint64_t, const sl_record_info *info, sl_error *err)
{
    owned_example *owned = context;
    owned->example.key = copy_text(&owned->arena, info->key);
    owned->example.key_size = info->key.size;
    owned->example.source = copy_text(&owned->arena, info->source);
    return owned->example.key && owned->example.source ? SL_OK : sl_fail_memory(err);
}

static sl_status copy_boxes(const sl_record *record, owned_example *owned, sl_error *err)
{
    sl_box *boxes = sl_arena_alloc(&owned->arena, record->box_count, sizeof *boxes);
    if (!boxes)
        return sl_fail_memory(err);
    for (size_t i = 0; i < record->box_count; i++) {
        const sl_record_box *box = &record->boxes[i];
        boxes[i] = (sl_box){box->label, box->xmin, box->ymin, box->xmax, box->ymax, box->difficult};
    }
    owned->example.boxes = boxes;
    owned->example.box_count = record->box_count;
    return SL_OK;
}

static sl_status copy_floats(const sl_datum *datum, owned_example *owned, sl_error *err)
{
    float *floats = sl_arena_alloc(&owned->arena, datum->float_count, sizeof *floats);
    if (!floats)
        return sl_fail_memory(err);
    size_t channels = (size_t)datum->channels, plane = datum->float_count / channels;
    for (size_t i = 0; i < datum->float_count; i++)
        floats[i % plane * channels + i / plane] = sl_datum_get_float(datum, i);
    owned->example.floats = floats;
    owned->example.channels = datum->channels;
    owned->example.height = datum->height;
    owned->example.width = datum->width;
    return SL_OK;
}

static sl_status decode_image(const sl_datum *datum, bool rgb, owned_example *owned, sl_error *err)
{
    /* Passing the opposite channel order for raw planes yields RGB at no cost. */
    bool reverse = datum->channels == 3 && !rgb;
    sl_image_decoder decoder = {0};
    sl_image *image = &owned->image;
    sl_status status = sl_datum_decode_image(&decoder, datum, reverse, (sl_decode_request){0}, image, err);
    sl_image_decoder_free(&decoder);
    SL_TRY(status);
    if (datum->encoded)
        sl_image_swap_red_blue(image);
    owned->example.pixels = image->pixels;
    owned->example.channels = image->channels;
    owned->example.height = image->height;
    owned->example.width = image->width;
    return SL_OK;
}

static sl_status read_example(sl_store *store, uint64_t index, sl_source_record *record, owned_example *owned,
                              sl_error *err)
{
    SL_TRY(sl_source_read(store, index, record, err));
    SL_TRY(sl_store_visit(store, index, 1, copy_names, owned, err));
    SL_TRY(copy_boxes(&record->view, owned, err));
    const sl_datum *datum = &record->view.datum;
    owned->example.label = record->view.detection ? -1 : datum->label;
    if (!datum->data.size)
        return copy_floats(datum, owned, err);
    return sl_source_prefix_error(store, index,
                                  decode_image(datum, sl_store_get_summary(store)->rgb, owned, err), err);
}

sl_status sl_store_get(sl_store *store, uint64_t record, sl_example **example, sl_error *err)
{
    owned_example *owned = calloc(1, sizeof *owned);
    if (!owned)
        return sl_fail_memory(err);
    sl_source_record stored = {0};
    sl_status status = read_example(store, record, &stored, owned, err);
    sl_source_record_free(&stored);
    if (status == SL_OK)
        *example = &owned->example;
    else
        sl_example_release(&owned->example);
    return status;
}

void sl_example_release(sl_example *example)
{
    owned_example *owned = (owned_example *)example;
    if (!owned)
        return;
    sl_image_free(&owned->image);
    sl_arena_free(&owned->arena);
    free(owned);
}
