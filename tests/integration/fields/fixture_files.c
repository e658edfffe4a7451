#include "tests/integration/fields/fixture_files.h"

#include <string.h>

#include "common/base/random.h"
#include "common/image/encode.h"
#include "common/store/writer.h"
#include "formats/caffe/blob.h"
#include "tests/integration/fields/edit.h"
#include "tests/support/test.h"
#include "tests/unit/train/loader/image_store.h"

enum { SIDE = 16, VALUE_COUNT = 3 * SIDE * SIDE, RECORD_COUNT = 8, BOX_COUNT = 3 };

static const char *write_text(const char *name, const char *text)
{
    return test_write_file(name, text, strlen(text));
}

static sl_bytes encode_random_png(uint64_t record, int channels)
{
    sl_image image = {channels, SIDE, SIDE, .pixels = test_alloc(VALUE_COUNT, 1)};
    for (size_t i = 0; i < VALUE_COUNT; i++)
        image.pixels[i] = (uint8_t)(sl_random_hash(record, i) % 200);
    sl_buffer file = {0};
    CHECK_OK(sl_png_encode(&image, &file, &err));
    sl_bytes copy = {memcpy(test_alloc(file.size, 1), file.data, file.size), file.size};
    sl_buffer_free(&file);
    return copy;
}

static void set_gray_png(uint64_t record, sl_datum *datum)
{
    datum->data = encode_random_png(record, 1);
    datum->encoded = true;
}

static void pack_boxes(uint64_t record, sl_record_info *info, sl_buffer *value)
{
    sl_random random = {.key = record};
    sl_record_box *boxes = test_alloc(BOX_COUNT, sizeof *boxes);
    for (int i = 0; i < BOX_COUNT; i++) {
        float x = sl_random_next_uniform(&random, 0, 0.5f), y = sl_random_next_uniform(&random, 0, 0.5f);
        float side = sl_random_next_uniform(&random, 0.3f, 0.5f);
        boxes[i] = (sl_record_box){1, x, y, x + side, y + side, .difficult = i == 0};
    }
    sl_datum datum = {3, SIDE, SIDE, .label = -1, .encoded = true, .data = encode_random_png(record, 3)};
    *info = (sl_record_info){.label = -1, .shape = {3, SIDE, SIDE}, .boxes = boxes, .box_count = BOX_COUNT};
    CHECK_OK(sl_annotated_pack(&datum, boxes, BOX_COUNT, value, &err));
}

static void pack_sequence(uint64_t record, sl_record_info *info, sl_buffer *value)
{
    static const float tokens[] = {1, 1, 1};
    sl_datum datum = sl_datum_from_tokens(tokens, 1 + record % SL_COUNT(tokens));
    *info = (sl_record_info){.label = -1, .shape = {1, 1, datum.width}};
    CHECK_OK(sl_datum_pack(&datum, value, &err));
}

static const char *write_store(sl_store_settings settings,
                               void (*pack)(uint64_t, sl_record_info *, sl_buffer *))
{
    static const char *const names[] = {SL_BOUNDARY_TOKEN, "one"};
    const char *path = test_create_temp_path("store");
    settings.class_names = names;
    settings.class_count = SL_COUNT(names);
    sl_store_writer *writer;
    CHECK_OK(sl_store_create(path, &settings, &writer, &err));
    sl_buffer value = {0};
    for (uint64_t record = 0; record < RECORD_COUNT; record++) {
        sl_record_info info;
        pack(record, &info, &value);
        info.key = (sl_bytes){&(uint8_t){(uint8_t)('a' + record)}, 1};
        CHECK_OK(sl_store_add(writer, &info, sl_buffer_get_bytes(&value), &err));
    }
    sl_buffer_free(&value);
    CHECK_OK(sl_store_finish(writer, &err));
    sl_store_writer_close(writer);
    return path;
}

/* A net whose loss is the sum of a parameter. */
static const char *format_tiny_net(const char *top)
{
    return test_format_string("layer { type: 'DummyData' top: 'x' dummy_data_param { shape { dim: 2 } } } "
                              "layer { name: 'y' type: 'Bias' bottom: 'x' top: '%s' loss_weight: 1 "
                              "bias_param { axis: 0 } }",
                              top);
}

static const char *write_blob(int channels, int side, uint64_t stream)
{
    const char *path = test_create_temp_path("blob.binaryproto");
    sl_mean mean = {channels, side, side, test_alloc(VALUE_COUNT, sizeof(float))};
    for (size_t i = 0; i < VALUE_COUNT; i++)
        mean.values[i] = (float)(sl_random_hash(stream, i) % 7);
    CHECK_OK(sl_mean_write(path, &mean, &err));
    return path;
}

/* Returns the text of an image list. The files are in numbered subdirectories of the temporary directory,
 * which is returned in `*root`. */
static const char *write_images(const char **root)
{
    const char *list = "";
    for (int record = 0; record < RECORD_COUNT; record++) {
        sl_bytes file = encode_random_png((uint64_t)record, 3);
        const char *path = test_write_file("a.png", file.data, file.size);
        const char *tail = strrchr(path, '/') - 1;
        while (*tail != '/')
            tail--;
        *root = test_format_string("%.*s", (int)(++tail - path), path);
        list = test_format_string("%s%s %d\n", list, tail, record);
    }
    return list;
}

static const char *write_weights(void)
{
    static const char text[] = "layer { name: 'y' type: 'Bias' blobs { shape { dim: 2 } data: [3, 4] } } "
                               "layer { name: 'w' type: 'Bias' blobs { shape { } data: 1 } }";
    const char *path = test_create_temp_path("first.caffemodel");
    sl_document *net;
    CHECK_OK(sl_document_parse_text("net", (sl_bytes){(const uint8_t *)text, strlen(text)},
                                    &caffe__net_parameter__descriptor, &net, &err));
    CHECK_OK(sl_message_write(path, sl_document_get_root(net), &err));
    sl_document_close(net);
    return path;
}

const char *expand_fixture_placeholders(const char *text)
{
    static const char *files[16][2];
    if (!files[0][0]) {
        const char *root, *list = write_images(&root);
        const char *substitutions[][2] = {
            {"$images", image_store_write(&(image_store){RECORD_COUNT, 3, SIDE, SIDE, .floats = false})},
            {"$grey", image_store_write(&(image_store){RECORD_COUNT, 1, SIDE, SIDE, .edit = set_gray_png})},
            {"$boxes", write_store((sl_store_settings){.kind = SL_RECORD_ANNOTATED_DATUM}, pack_boxes)},
            {"$sequences", write_store((sl_store_settings){.sequences = SL_TOKEN_WORDS}, pack_sequence)},
            {"$mean", write_blob(3, SIDE, 0)},
            {"$gains", write_blob(1, 3, 1)},
            {"$other_gains", write_blob(1, 3, 2)},
            {"$list", write_text("list.txt", list)},
            {"$other_list", write_text("list.txt", strchr(list, '\n') + 1)},
            {"$root", root},
            {"$weights", write_weights()},
            {"$layers", format_tiny_net("y")},
            {"$other_layers", format_tiny_net("z")},
            {"$net", write_text("net.prototxt", format_tiny_net("y"))},
            {"$other_net", write_text("net.prototxt", format_tiny_net("z"))},
        };
        memcpy(files, substitutions, sizeof substitutions);
    }
    for (size_t i = 0; files[i][0]; i++)
        text = edit_replace_all(text, files[i][0], files[i][1]);
    return text;
}
