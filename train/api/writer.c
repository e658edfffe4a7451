/* Public API: writes a store from the caller's images. */
#include "common/store/writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/utf8.h"
#include "common/image/decode.h"
#include "common/image/encode.h"
#include "common/store/manifest.h"
#include "common/store/staging.h"
#include "formats/caffe/labelmap.h"
#include "formats/caffe/record.h"
#include "train/api/common.h"

typedef enum encoding { RAW, JPEG, PNG } encoding;

struct sl_writer {
    sl_writer_settings settings; /* Its strings are in `arena`. */
    sl_arena arena;
    encoding encoding;
    sl_staging staging;
    bool staged;
    sl_store_writer *store; /* NULL once it has finished or failed. */

    sl_record record;
    sl_image image;
    sl_image_decoder decoder;
    sl_buffer data, value;
};

static sl_status parse_encoding(const char *name, encoding *result, sl_error *err)
{
    static const char *const names[] = {[RAW] = "raw", [JPEG] = "jpg", [PNG] = "png"};
    for (*result = RAW; *result <= PNG; ++*result)
        if (!name || sl_equals_ignore_case(name, names[*result]))
            return SL_OK;
    return sl_fail(err, SL_USAGE, "there is no encoding '%s'; give raw, jpg or png", name);
}

static sl_status copy_class_names(sl_writer *writer, sl_error *err)
{
    sl_writer_settings *settings = &writer->settings;
    SL_TRY(sl_api_check_range("class_count", (int64_t)settings->class_count, 0, SL_MAX_LABELS, err));
    const char **names = sl_arena_alloc(&writer->arena, settings->class_count, sizeof *names);
    if (!names)
        return sl_fail_memory(err);
    for (size_t i = 0; i < settings->class_count; i++) {
        names[i] = settings->class_names ? settings->class_names[i] : nullptr;
        if (!names[i] || !sl_is_utf8(names[i]))
            return sl_fail(err, SL_USAGE, "the name of class %zu is missing or is not UTF-8", i);
        SL_TRY(sl_api_copy_string(&writer->arena, &names[i], err));
    }
    settings->class_names = names;
    return SL_OK;
}

static sl_status init_writer(sl_writer *writer, const char *path, const sl_writer_settings *caller_settings,
                             sl_error *err)
{
    sl_writer_settings *settings = &writer->settings;
    SL_TRY(SL_API_COPY_SETTINGS(sl_writer_settings, caller_settings, settings, err));
    if (!path || !*path)
        return sl_fail(err, SL_USAGE, "a store needs the name of a directory");
    SL_TRY(parse_encoding(settings->encoding, &writer->encoding, err));
    SL_TRY(sl_api_copy_string(&writer->arena, &settings->backend, err));
    SL_TRY(copy_class_names(writer, err));
    writer->record.detection = settings->detection;
    writer->record.kind = settings->detection ? SL_RECORD_ANNOTATED_DATUM : SL_RECORD_DATUM;

    SL_TRY(sl_staging_resume(path, settings->overwrite ? SL_STAGE_OVERWRITE : SL_STAGE_NEW, &writer->staging,
                             err));
    writer->staged = true;
    SL_TRY(sl_staging_restart(&writer->staging, err));
    SL_TRY(sl_staging_check_target(path, err));
    sl_store_settings store_settings = {.backend = settings->backend,
                                        .shard_size = settings->shard_size,
                                        .kind = writer->record.kind,
                                        .class_names = settings->class_names,
                                        .class_count = settings->class_count};
    return sl_store_create(writer->staging.content.text, &store_settings, &writer->store, err);
}

sl_status sl_writer_open(const char *path, const sl_writer_settings *settings, sl_writer **writer,
                         sl_error *err)
{
    sl_writer *created = calloc(1, sizeof *created);
    if (!created)
        return sl_fail_memory(err);
    sl_status status = init_writer(created, path, settings, err);
    if (status == SL_OK)
        *writer = created;
    else
        sl_writer_close(created);
    return status;
}

static sl_status check_label(const sl_writer *writer, int32_t label, sl_error *err)
{
    size_t classes = writer->settings.class_count;
    if (label >= 0 && (!classes || (size_t)label < classes))
        return SL_OK;
    return sl_fail(err, SL_INVALID, "label %" PRId32 " is %s", label,
                   label < 0 ? "negative; number classes from 0"
                             : "past the last class name; name every class");
}

static bool is_valid_interval(float low, float high)
{
    return 0 <= low && low < high && high <= 1;
}

static sl_status set_boxes(sl_writer *writer, const sl_new_example *example, sl_error *err)
{
    sl_record *record = &writer->record;
    if (example->box_count && (!example->boxes || !record->detection))
        return sl_fail(err, SL_USAGE, "%s",
                       example->boxes ? "it has boxes; open the writer for detection"
                                      : "it counts boxes, but gives none");
    SL_TRY(SL_RESERVE(record->boxes, record->box_capacity, example->box_count, err));
    record->box_count = example->box_count;
    for (size_t i = 0; i < example->box_count; i++) {
        const sl_box *box = &example->boxes[i];
        SL_TRY(check_label(writer, box->label, err));
        if (!is_valid_interval(box->xmin, box->xmax) || !is_valid_interval(box->ymin, box->ymax))
            return sl_fail(err, SL_INVALID,
                           "box %zu is empty or leaves the image; give xmin < xmax and ymin < ymax, as "
                           "fractions from 0 to 1",
                           i);
        record->boxes[i] = (sl_record_box){box->label, box->xmin, box->ymin,
                                           box->xmax,  box->ymax, .difficult = box->difficult != 0};
    }
    return sl_boxes_group(record->boxes, record->box_count, err);
}

static sl_status set_encoded_file(sl_writer *writer, const sl_new_example *example, sl_datum *datum,
                                  sl_error *err)
{
    sl_bytes file = {example->file, example->file_size};
    sl_image_info info;
    SL_TRY(sl_image_check(&writer->decoder, file, &info, err));
    *datum = (sl_datum){info.channels, info.height, info.width, .encoded = true, .data = file};
    return SL_OK;
}

static sl_status encode_image(sl_writer *writer, sl_error *err)
{
    if (writer->encoding == JPEG)
        return sl_jpeg_encode(&writer->image, SL_JPEG_QUALITY, &writer->data, err);
    if (writer->encoding == PNG)
        return sl_png_encode(&writer->image, &writer->data, err);
    SL_TRY(sl_buffer_resize(&writer->data, sl_image_get_size(&writer->image), err));
    sl_image_to_planes(&writer->image, writer->data.data);
    return SL_OK;
}

static sl_status set_pixels(sl_writer *writer, const sl_new_example *example, sl_datum *datum, sl_error *err)
{
    if (example->channels != 1 && example->channels != 3)
        return sl_fail(err, SL_INVALID, "it has %" PRId32 " channels; give 1 or 3", example->channels);
    sl_image *image = &writer->image;
    SL_TRY(sl_image_check_size(example->height, example->width, err));
    SL_TRY(sl_image_reshape(image, example->channels, example->height, example->width, err));
    memcpy(image->pixels, example->pixels, sl_image_get_size(image));
    sl_image_swap_red_blue(image);
    SL_TRY(encode_image(writer, err));
    *datum = (sl_datum){image->channels, image->height, image->width, .encoded = writer->encoding != RAW,
                        .data = sl_buffer_get_bytes(&writer->data)};
    return SL_OK;
}

static sl_status serialize_example(sl_writer *writer, const sl_new_example *example, sl_error *err)
{
    sl_record *record = &writer->record;
    if (!example->pixels == !example->file)
        return sl_fail(err, SL_USAGE, "give either pixels or a file");
    if (!record->detection)
        SL_TRY(check_label(writer, example->label, err));
    SL_TRY(set_boxes(writer, example, err));
    SL_TRY((example->file ? set_encoded_file : set_pixels)(writer, example, &record->datum, err));
    record->datum.label = record->detection ? -1 : example->label;
    return sl_record_pack(record, &writer->value, err);
}

static sl_status check_open(const sl_writer *writer, sl_error *err)
{
    if (writer->store)
        return SL_OK;
    return sl_fail(err, SL_USAGE, "%s: the writer has finished or failed; close it",
                   writer->staging.output.text);
}

static void close_store(sl_writer *writer)
{
    sl_store_writer_close(writer->store);
    writer->store = nullptr;
}

static sl_status append_record(sl_writer *writer, uint64_t index, const char *source, sl_error *err)
{
    const sl_record *record = &writer->record;
    char key[24];
    int key_size = snprintf(key, sizeof key, "%010" PRIu64, index);
    sl_record_info info = {.key = {(const uint8_t *)key, (size_t)key_size},
                           .source = sl_string_to_bytes(source),
                           .label = record->datum.label,
                           .shape = {record->datum.channels, record->datum.height, record->datum.width},
                           .boxes = record->boxes,
                           .box_count = record->box_count};
    sl_status status = sl_store_add(writer->store, &info, sl_buffer_get_bytes(&writer->value), err);
    if (status != SL_OK)
        close_store(writer);
    return status;
}

sl_status sl_writer_add(sl_writer *writer, const sl_new_example *example, sl_error *err)
{
    SL_TRY(check_open(writer, err));
    sl_new_example copy;
    SL_TRY(SL_API_COPY_SETTINGS(sl_new_example, example, &copy, err));
    uint64_t index = sl_store_writer_get_manifest(writer->store)->summary.records;
    sl_status status = serialize_example(writer, &copy, err);
    if (status == SL_OK)
        status = append_record(writer, index, copy.source, err);
    if (status != SL_OK)
        sl_error_add_prefix(err, "%s: record %" PRIu64, writer->staging.output.text, index);
    return status;
}

/* Caffe-SSD looks for the class names in a label map. */
static sl_status finish_store(sl_writer *writer, sl_error *err)
{
    const sl_writer_settings *settings = &writer->settings;
    if (settings->detection && settings->class_count) {
        sl_path path;
        SL_TRY(sl_path_join(&path, writer->staging.content.text, SL_LABELMAP_FILE, err));
        SL_TRY(sl_labelmap_write(path.text, settings->class_names, settings->class_count, err));
    }
    return sl_store_finish(writer->store, err);
}

sl_status sl_writer_finish(sl_writer *writer, sl_error *err)
{
    SL_TRY(check_open(writer, err));
    sl_status status = finish_store(writer, err);
    close_store(writer);
    if (status != SL_OK)
        return sl_fail_with_prefix(err, status, "%s", writer->staging.output.text);
    status = sl_staging_commit(&writer->staging, err);
    sl_staging_end(&writer->staging);
    writer->staged = false;
    return status;
}

void sl_writer_close(sl_writer *writer)
{
    if (!writer)
        return;
    close_store(writer);
    if (writer->staged)
        sl_staging_end(&writer->staging);
    sl_record_free(&writer->record);
    sl_image_free(&writer->image);
    sl_image_decoder_free(&writer->decoder);
    sl_buffer_free(&writer->data);
    sl_buffer_free(&writer->value);
    sl_arena_free(&writer->arena);
    free(writer);
}
