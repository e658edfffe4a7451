#include "tests/unit/train/api/inputs.h"

#include <string.h>

#include "tests/support/test.h"

const char *create_test_store(sl_writer_settings settings, uint64_t records)
{
    static const sl_box boxes[] = {{1, 0.125f, 0.25f, 0.5f, 0.75f, 0}, {2, 0.5f, 0, 1, 1, 1}};
    const char *path = test_create_temp_path("store");
    settings.size = sizeof settings;
    sl_writer *writer;
    CHECK_OK(sl_writer_open(path, &settings, &writer, &err));
    for (uint64_t record = 0; record < records; record++) {
        uint8_t pixels[INPUT_VALUES];
        for (size_t i = 0; i < INPUT_VALUES; i++)
            pixels[i] = get_test_pixel(record, i);
        sl_new_example example = {sizeof example,
                                  pixels,
                                  INPUT_HEIGHT,
                                  INPUT_WIDTH,
                                  3,
                                  .label = (int32_t)(record % 3),
                                  .boxes = boxes,
                                  .box_count = settings.detection ? record % 3 : 0,
                                  .source = "a/b.png"};
        CHECK_OK(sl_writer_add(writer, &example, &err));
    }
    CHECK_OK(sl_writer_finish(writer, &err));
    sl_writer_close(writer);
    return path;
}

const char *write_test_text_file(const char *name, const char *text)
{
    return test_write_file(name, text, strlen(text));
}

size_t find_network_array(const sl_network *network, const char *name, int parameter)
{
    size_t array;
    CHECK_OK(sl_network_find(network, name, parameter, &array, &err));
    return array;
}

float *get_array_data(sl_network *network, const char *name, int parameter)
{
    float *values;
    CHECK_OK(sl_network_data(network, find_network_array(network, name, parameter), &values, &err));
    return values;
}

float *get_array_diff(sl_network *network, const char *name, int parameter)
{
    float *values;
    CHECK_OK(sl_network_diff(network, find_network_array(network, name, parameter), &values, &err));
    return values;
}
