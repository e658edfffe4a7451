#include "tests/unit/train/loader/image_store.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/random.h"
#include "common/store/writer.h"
#include "tests/support/test.h"
#include "tests/unit/formats/caffe/prototxt.h"

float image_store_get_pixel(const image_store *images, uint64_t record, size_t index)
{
    float byte = (float)(sl_random_hash(record, index) & 255);
    return images->floats ? byte / 7 - 9 : byte;
}

static void add_record(sl_store_writer *writer, uint64_t record, const sl_datum *datum, sl_buffer *value)
{
    char key[24];
    int length = snprintf(key, sizeof key, "%08" PRIu64, record);
    sl_record_info info = {.key = {(const uint8_t *)key, (size_t)length},
                           .label = datum->label,
                           .shape = {datum->channels, datum->height, datum->width}};
    CHECK_OK(sl_datum_pack(datum, value, &err));
    CHECK_OK(sl_store_add(writer, &info, sl_buffer_get_bytes(value), &err));
}

const char *image_store_write(const image_store *images)
{
    const char *path = test_create_temp_path("store");
    static const char *const names[] = {"zero", "one"};
    sl_store_settings settings = {.shard_size = images->shard_size, .class_names = names, .class_count = 2};
    sl_store_writer *writer;
    CHECK_OK(sl_store_create(path, &settings, &writer, &err));
    size_t count = (size_t)images->channels * (size_t)images->height * (size_t)images->width;
    uint8_t *bytes = test_alloc(count, 1);
    float *floats = test_alloc(count, sizeof *floats);
    sl_buffer value = {0};
    for (uint64_t record = 0; record < images->records; record++) {
        for (size_t i = 0; i < count; i++) {
            floats[i] = image_store_get_pixel(images, record, i);
            bytes[i] = (uint8_t)(int)floats[i];
        }
        sl_datum datum = {images->channels, images->height, images->width, .label = (int32_t)(record % 10)};
        if (images->floats) {
            datum.floats = (const uint8_t *)floats;
            datum.float_count = count;
            datum.float_stride = sizeof *floats;
        } else {
            datum.data = (sl_bytes){bytes, count};
        }
        if (images->edit)
            images->edit(record, &datum);
        add_record(writer, record, &datum, &value);
    }
    CHECK_OK(sl_store_finish(writer, &err));
    sl_store_writer_close(writer);
    sl_buffer_free(&value);
    return path;
}

const char *image_store_write_bare(const image_store *images)
{
    return test_format_string("%s/shard-00000", image_store_write(images));
}

sl_status image_store_open_loader(const char *settings, sl_loader_options options, sl_loader **loader)
{
    const Caffe__NetParameter *net =
        prototxt_parse_net(test_format_string("layer { type: 'Data'\n%s }", settings));
    return sl_loader_open(prototxt_get_document(), net->layer[0], &options, loader, &err);
}
