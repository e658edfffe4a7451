#include "dbtool/import/record_builder.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "common/image/encode.h"
#include "common/image/resize.h"
#include "dbtool/shared/records.h"
#include "formats/datasets/boxes.h"

/* Protobuf limits a record to 2 GiB. */
enum { MAX_FILE_BYTES = 2000000000 };

void record_builder_start(import_item *item, const import_entry *entry, uint64_t position)
{
    sl_arena_free(&item->arena);
    item->entry = *entry;
    item->position = position;
    item->warning_count = 0;
}

static bool copy_bytes(sl_arena *arena, sl_bytes *bytes)
{
    if (bytes->size)
        bytes->data = (const uint8_t *)sl_arena_strndup(arena, (const char *)bytes->data, bytes->size);
    return bytes->data || !bytes->size;
}

static sl_status copy_record_info(import_item *item, sl_error *err)
{
    sl_arena *arena = &item->arena;
    const sl_record_info *original = item->entry.info;
    sl_record_info *info = sl_arena_alloc(arena, 1, sizeof *info);
    sl_record_box *boxes = sl_arena_alloc(arena, original->box_count + 1, sizeof *boxes);
    if (!info || !boxes)
        return sl_fail_memory(err);
    for (size_t i = 0; i < original->box_count; i++)
        boxes[i] = original->boxes[i];
    *info = *original;
    info->boxes = boxes;
    item->entry.info = info;
    bool copied = copy_bytes(arena, &info->key) && copy_bytes(arena, &info->source) &&
                  copy_bytes(arena, &info->original_id);
    return copied ? SL_OK : sl_fail_memory(err);
}

sl_status record_builder_copy_entry(import_item *item, sl_error *err)
{
    const sl_sample *original = item->entry.sample;
    if (!original)
        return copy_record_info(item, err);
    sl_sample *sample = sl_arena_alloc(&item->arena, 1, sizeof *sample);
    item->entry.sample = sample;
    return sample ? sl_sample_copy(original, &item->arena, sample, err) : sl_fail_memory(err);
}

/* Matches the arithmetic of convert_annoset. */
static sl_image_shape clamp_dimensions(const import_transform *transform, sl_image_shape shape)
{
    float shorter = (float)SL_MIN(shape.height, shape.width),
          longer = (float)SL_MAX(shape.height, shape.width);
    float factor = shorter < (float)transform->min_dim ? (float)transform->min_dim / shorter : 1;
    if (transform->max_dim && truncf(factor * longer) > (float)transform->max_dim)
        factor = (float)transform->max_dim / longer;
    const float max_side = SL_IMAGE_MAX_PIXELS;
    shape.height = (int32_t)fminf(fmaxf(roundf(factor * (float)shape.height), 1), max_side);
    shape.width = (int32_t)fminf(fmaxf(roundf(factor * (float)shape.width), 1), max_side);
    return shape;
}

static sl_image_shape compute_output_shape(const import_transform *transform, sl_image_shape shape)
{
    if (transform->min_dim || transform->max_dim)
        return clamp_dimensions(transform, shape);
    return transform->width
               ? (sl_image_shape){shape.channels, (int32_t)transform->height, (int32_t)transform->width}
               : shape;
}

/* `file` is NULL for raw pixels. */
static import_encoding get_source_encoding(const sl_image_info *file)
{
    return !file ? ENCODE_RAW : file->format == SL_IMAGE_JPEG ? ENCODE_JPEG : ENCODE_PNG;
}

static bool is_passthrough(const import_transform *transform, const sl_image_info *file, sl_image_shape shape)
{
    sl_image_shape output_shape = compute_output_shape(transform, shape);
    bool same_encoding = transform->encoding == ENCODE_UNCHANGED ||
                         (transform->encoding == get_source_encoding(file) &&
                          (!file || file->format == SL_IMAGE_JPEG || file->format == SL_IMAGE_PNG));
    return same_encoding && output_shape.height == shape.height && output_shape.width == shape.width &&
           (!transform->gray || shape.channels == 1);
}

static void swap_images(record_builder_scratch *scratch)
{
    sl_image image = scratch->image;
    scratch->image = scratch->back_buffer;
    scratch->back_buffer = image;
}

static sl_status load_pixels(const import_input *input, const sl_datum *datum,
                             record_builder_scratch *scratch, sl_error *err)
{
    bool gray = input->request->transform.gray;
    if (datum->encoded)
        return sl_image_decode(&scratch->decoder, datum->data, (sl_decode_request){.channels = gray ? 1 : 3},
                               &scratch->image, err);
    if (!datum->data.size || (datum->channels != 1 && datum->channels != 3))
        return sl_fail(
            err, SL_UNSUPPORTED,
            "only bytes in 1 or 3 channels can be converted; leave out --resize, --gray and --encode");
    SL_TRY(sl_image_reshape(&scratch->image, datum->channels, datum->height, datum->width, err));
    sl_image_from_planes(&scratch->image, datum->data.data, input->rgb && !input_is_rgb_preserved(input));
    if (!gray || datum->channels == 1)
        return SL_OK;
    swap_images(scratch);
    return sl_image_convert(&scratch->back_buffer, 1, &scratch->image, err);
}

static sl_status write_pixels(const sl_image *image, import_encoding encoding, sl_buffer *data, sl_error *err)
{
    if (encoding == ENCODE_JPEG)
        return sl_jpeg_encode(image, SL_JPEG_QUALITY, data, err);
    if (encoding == ENCODE_PNG)
        return sl_png_encode(image, data, err);
    SL_TRY(sl_buffer_resize(data, sl_image_get_size(image), err));
    sl_image_to_planes(image, data->data);
    return SL_OK;
}

static sl_status transcode_image(const import_input *input, import_encoding encoding, sl_datum *datum,
                                 sl_image_shape *shape, record_builder_scratch *scratch, sl_error *err)
{
    SL_TRY(load_pixels(input, datum, scratch, err));
    const sl_image *image = &scratch->image;
    *shape = compute_output_shape(&input->request->transform,
                                  (sl_image_shape){image->channels, image->height, image->width});
    if (shape->height != image->height || shape->width != image->width) {
        swap_images(scratch);
        SL_TRY(sl_image_resize(&scratch->back_buffer, shape->height, shape->width, &scratch->image, err));
    }
    SL_TRY(write_pixels(image, encoding, &scratch->data, err));
    *datum = (sl_datum){.channels = shape->channels,
                        .height = shape->height,
                        .width = shape->width,
                        .label = datum->label,
                        .encoded = encoding != ENCODE_RAW,
                        .has_explicit_encoded = encoding == ENCODE_RAW,
                        .data = sl_buffer_get_bytes(&scratch->data)};
    return SL_OK;
}

/* Applies the import's transform to item->record's datum, whose image is always decoded. For an encoded one,
 * sets *file to its original properties. */
static sl_status apply_transform(const import_input *input, import_item *item,
                                 record_builder_scratch *scratch, sl_image_info *file, bool *changed,
                                 sl_error *err)
{
    const import_transform *transform = &input->request->transform;
    sl_datum *datum = &item->record.datum;
    sl_image_shape *shape = &item->info.shape;
    *shape = (sl_image_shape){datum->channels, datum->height, datum->width};
    if (datum->encoded) {
        SL_TRY(sl_image_probe(datum->data, file, err));
        *shape = (sl_image_shape){file->channels, file->height, file->width};
    }
    const sl_image_info *original = datum->encoded ? file : nullptr;
    *changed = !is_passthrough(transform, original, *shape);
    if (!*changed)
        return original ? sl_image_check(&scratch->decoder, datum->data, file, err) : SL_OK;
    import_encoding encoding =
        transform->encoding == ENCODE_UNCHANGED ? get_source_encoding(original) : transform->encoding;
    return transcode_image(input, encoding, datum, shape, scratch, err);
}

static sl_status add_warning(void *context, sl_sample_warning kind, const char *, const char *detail,
                             sl_error *err)
{
    import_item *item = context;
    SL_TRY(SL_RESERVE(item->warnings, item->warning_capacity, item->warning_count + 1, err));
    detail = sl_arena_strndup(&item->arena, detail, strlen(detail));
    item->warnings[item->warning_count++] = (import_warning){kind, detail};
    return detail ? SL_OK : sl_fail_memory(err);
}

static sl_status convert_boxes(const import_input *input, import_item *item, const sl_image_info *file,
                               sl_error *err)
{
    const sl_sample *sample = item->entry.sample;
    sl_record *record = &item->record;
    sl_sample_box *normalized = sl_arena_alloc(&item->arena, sample->box_count + 1, sizeof *normalized);
    if (!normalized)
        return sl_fail_memory(err);
    SL_TRY(SL_RESERVE(record->boxes, record->box_capacity, sample->box_count + 1, err));
    SL_TRY(sl_sample_normalize_boxes(&input->dataset, sample, file, normalized, &record->box_count,
                                     add_warning, item, err));
    for (size_t i = 0; i < record->box_count; i++)
        record->boxes[i] = (sl_record_box){.label = normalized[i].label,
                                           .xmin = (float)normalized[i].xmin,
                                           .ymin = (float)normalized[i].ymin,
                                           .xmax = (float)normalized[i].xmax,
                                           .ymax = (float)normalized[i].ymax,
                                           .difficult = normalized[i].difficult,
                                           .original_id = normalized[i].id};
    SL_TRY(sl_boxes_group(record->boxes, record->box_count, err));
    item->info.boxes = record->boxes;
    item->info.box_count = record->box_count;
    return SL_OK;
}

/* Caffe-SSD records 3 channels, or 1 with --gray, whatever the file contains. */
static void set_encoded_shape(const import_transform *transform, sl_image_shape shape, bool changed,
                              sl_datum *datum)
{
    if (transform->omit_shape)
        shape = (sl_image_shape){0};
    else if (!changed)
        shape.channels = transform->gray ? 1 : 3;
    datum->channels = shape.channels;
    datum->height = shape.height;
    datum->width = shape.width;
}

static sl_status convert_sample(const import_input *input, import_item *item, record_builder_scratch *scratch,
                                sl_error *err)
{
    const sl_sample *sample = item->entry.sample;
    item->info = (sl_record_info){.source = sl_string_to_bytes(sample->source),
                                  .original_id = sl_string_to_bytes(sample->id),
                                  .label = sample->label};
    if (sample->error)
        return sl_fail(err, SL_INVALID, "%s", sample->error);
    if (input->sequences) {
        sl_datum sequence = sl_datum_from_tokens(sample->tokens, sample->token_count);
        item->info.shape = (sl_image_shape){sequence.channels, sequence.height, sequence.width};
        return sl_datum_pack(&sequence, &item->value, err);
    }
    if (!input->raw)
        SL_TRY(sl_source_file_read(sample->file, MAX_FILE_BYTES, &scratch->file, err));
    sl_record *record = &item->record;
    record->kind = input->kind;
    record->detection = input->dataset.format->detection;
    record->datum = (sl_datum){.channels = sample->channels,
                               .height = sample->height,
                               .width = sample->width,
                               .label = sample->label,
                               .encoded = !input->raw,
                               .data = input->raw ? sample->pixels : sl_buffer_get_bytes(&scratch->file)};
    sl_image_info file = {.orientation = SL_UPRIGHT};
    bool changed;
    sl_status status = apply_transform(input, item, scratch, &file, &changed, err);
    if (status != SL_OK)
        return sl_fail_with_prefix(err, status, "%s", sample->file->display_name);
    if (record->datum.encoded)
        set_encoded_shape(&input->request->transform, item->info.shape, changed, &record->datum);
    if (file.orientation != SL_UPRIGHT)
        SL_TRY(add_warning(item, SL_WARNING_EXIF_ROTATED, sample->source, "", err));
    if (record->detection)
        SL_TRY(convert_boxes(input, item, &file, err));
    return sl_record_pack(record, &item->value, err);
}

static sl_status convert_record(const import_input *input, import_item *item, record_builder_scratch *scratch,
                                sl_error *err)
{
    sl_record *record = &item->record;
    item->info = *item->entry.info;
    SL_TRY(read_record(input->database, item->entry.record, &scratch->file, record, err));
    if (sl_store_get_summary(input->database)->bare)
        item->info = describe_record(item->info.key, record);
    sl_image_info file;
    bool changed = false;
    sl_status status = check_record_kind(record, input->kind, err);
    if (status == SL_OK)
        status = apply_transform(input, item, scratch, &file, &changed, err);
    if (status != SL_OK)
        return fail_in_record(err, status, input->database, item->entry.record);
    if (changed)
        return sl_record_pack(record, &item->value, err);
    sl_buffer swapped = item->value;
    item->value = scratch->file;
    scratch->file = swapped;
    return SL_OK;
}

void record_builder_convert(const import_input *input, import_item *item, record_builder_scratch *scratch)
{
    item->status = (item->entry.sample ? convert_sample : convert_record)(input, item, scratch, &item->error);
}

void record_builder_free_item(import_item *item)
{
    sl_buffer_free(&item->value);
    free(item->warnings);
    sl_record_free(&item->record);
    sl_arena_free(&item->arena);
}

void record_builder_free_scratch(record_builder_scratch *scratch)
{
    sl_buffer_free(&scratch->file);
    sl_buffer_free(&scratch->data);
    sl_image_decoder_free(&scratch->decoder);
    sl_image_free(&scratch->image);
    sl_image_free(&scratch->back_buffer);
}
