/* Batches from stores with boxes. */
#include "common/store/writer.h"
#include "tests/unit/formats/caffe/prototxt.h"
#include "tests/unit/train/loader/transform_fixture.h"
#include "train/ir/detection.h"
#include "train/loader/loader.h"

enum { RECORD_COUNT = 12, BATCH_SIZE = 4, MAX_BOXES = 3, SIDE = 24 };

/* Record i has the first i % 4 of these. */
static sl_record_box boxes[MAX_BOXES] = {{.label = 2, 0.125f, 0.25f, 0.5f, 0.75f},
                                         {.label = 2, 0.5f, 0.5f, 1, 1, .difficult = true},
                                         {.label = 1, 0, 0, 0.25f, 0.5f}};

/* Every third image is grayscale, starting with the first. */
static sl_image create_record_image(int record)
{
    return create_noise_image(record % 3 ? 3 : 1, SIDE, SIDE, (uint64_t)record);
}

static const char *write_store(bool encoded)
{
    const char *path = test_create_temp_path("store");
    sl_store_writer *writer;
    CHECK_OK(sl_store_create(path, &(sl_store_settings){.kind = SL_RECORD_ANNOTATED_DATUM}, &writer, &err));
    sl_buffer value = {0};
    for (int record = 0; record < RECORD_COUNT; record++) {
        sl_image image = create_record_image(record);
        sl_datum datum = create_raw_datum(&image);
        datum.encoded = encoded;
        datum.data = encoded ? encode_test_image(&image, SL_IMAGE_PNG) : datum.data;
        sl_record_info info = {.key = {(const uint8_t *)test_format_string("%02d", record), 2},
                               .shape = {image.channels, SIDE, SIDE},
                               .boxes = boxes,
                               .box_count = (size_t)record % 4};
        CHECK_OK(sl_annotated_pack(&datum, boxes, info.box_count, &value, &err));
        CHECK_OK(sl_store_add(writer, &info, sl_buffer_get_bytes(&value), &err));
    }
    CHECK_OK(sl_store_finish(writer, &err));
    sl_store_writer_close(writer);
    sl_buffer_free(&value);
    return path;
}

enum { EPOCH_COUNT = 3 };

typedef struct epoch_data {
    float images[EPOCH_COUNT * RECORD_COUNT][SIDE * SIDE][3],
        rows[EPOCH_COUNT * RECORD_COUNT][MAX_BOXES][SL_BOX_VALUES];
} epoch_data;

static const epoch_data *read_epochs(const char *settings, sl_loader_options options)
{
    const Caffe__NetParameter *net =
        prototxt_parse_net(test_format_string("layer { type: 'AnnotatedData' %s }", settings));
    sl_loader *loader;
    options.batch_size = BATCH_SIZE;
    CHECK_OK(sl_loader_open(prototxt_get_document(), net->layer[0], &options, &loader, &err));
    const sl_loader_info *info = sl_loader_get_info(loader);
    CHECK(info->channels == 3 && info->height == SIDE && info->width == SIDE && info->max_boxes == MAX_BOXES);
    epoch_data *actual = test_alloc(1, sizeof *actual);
    CHECK_OK(sl_loader_start(loader, 0, SL_UNBOUNDED, &err));
    for (int position = 0; position < EPOCH_COUNT * RECORD_COUNT; position += BATCH_SIZE) {
        const sl_batch *batch;
        CHECK_OK(sl_loader_next(loader, &batch, &err));
        memcpy(actual->images + position, batch->images, BATCH_SIZE * sizeof *actual->images);
        memcpy(actual->rows + position, batch->labels, BATCH_SIZE * sizeof *actual->rows);
    }
    sl_loader_close(loader);
    return actual;
}

#define RESIZE "resize_param { height: 24 width: 24 " ALL_INTERPOLATIONS " }"

TEST(label_rows_have_instance_ids_and_trailing_padding)
{
    const epoch_data *actual =
        read_epochs("transform_param { " RESIZE " }", (sl_loader_options){.source = write_store(false)});
    static const float padding_row[SL_BOX_VALUES] = {-1, -1, -1, -1, -1, -1, -1, -1};
    for (int record = 0; record < RECORD_COUNT; record++) {
        float image_index = (float)(record % BATCH_SIZE);
        const float expected[MAX_BOXES][SL_BOX_VALUES] = {{image_index, 2, 0, 0.125f, 0.25f, 0.5f, 0.75f, 0},
                                                          {image_index, 2, 1, 0.5f, 0.5f, 1, 1, 1},
                                                          {image_index, 1, 0, 0, 0, 0.25f, 0.5f, 0}};
        for (int row = 0; row < MAX_BOXES; row++)
            assert_memory_equal(actual->rows[record][row], row < record % 4 ? expected[row] : padding_row,
                                sizeof padding_row);
    }
}

TEST(gray_images_in_a_color_store_are_broadcast_to_every_channel)
{
    const epoch_data *actual =
        read_epochs("transform_param { " RESIZE " }", (sl_loader_options){.source = write_store(true)});
    for (int record = 0; record < RECORD_COUNT; record++) {
        sl_image image = create_record_image(record);
        for (int i = 0; i < SIDE * SIDE * 3; i++)
            CHECK(actual->images[record][i / 3][i % 3] == image.pixels[image.channels == 1 ? i / 3 : i]);
    }
}

TEST(batches_are_independent_of_encoding_threads_and_cache)
{
    const char *settings =
        SAMPLERS "transform_param { mirror: true mean_value: 99 " RESIZE
                 "expand_param { prob: 0.5 max_expand_ratio: 3 } noise_param { gauss_blur: true } "
                 "distort_param { hue_prob: 0.5 hue_delta: 18 brightness_prob: 0.5 brightness_delta: 32 } }";
    sl_loader_options options = {
        .source = write_store(false), .phase = CAFFE__PHASE__TRAIN, .shuffle = true, .threads = 1};
    const epoch_data *raw = read_epochs(settings, options);
    options.source = write_store(true);
    for (options.threads = 1; options.threads <= 4; options.threads++) {
        options.cache_bytes = options.threads % 2 ? 0 : SL_DEFAULT_CACHE_BYTES;
        assert_memory_equal(read_epochs(settings, options), raw, sizeof *raw);
    }
}

TEST_MAIN(cmocka_unit_test(label_rows_have_instance_ids_and_trailing_padding),
          cmocka_unit_test(gray_images_in_a_color_store_are_broadcast_to_every_channel),
          cmocka_unit_test(batches_are_independent_of_encoding_threads_and_cache))
