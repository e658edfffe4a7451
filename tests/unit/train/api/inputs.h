/* Small stores and prototxts, created through the public API. */
#ifndef SL_TESTS_API_INPUTS_H
#define SL_TESTS_API_INPUTS_H

#include "include/shardline.h"

enum { INPUT_HEIGHT = 5, INPUT_WIDTH = 7, INPUT_VALUES = INPUT_HEIGHT * INPUT_WIDTH * 3 };

/* Returns value `index` of a record's pixels, in the writer's input layout. */
static inline uint8_t get_test_pixel(uint64_t record, size_t index)
{
    return (uint8_t)(record * 31 + index * 7 % 101);
}

/* Record i has the label i % 3 or, for detection, i % 3 boxes of label 1 and 2. */
const char *create_test_store(sl_writer_settings settings, uint64_t records);

const char *write_test_text_file(const char *name, const char *text);

/* These fail the test if there is no such array. `parameter` is -1 for a blob. */
size_t find_network_array(const sl_network *network, const char *name, int parameter);
float *get_array_data(sl_network *network, const char *name, int parameter);
float *get_array_diff(sl_network *network, const char *name, int parameter);

#endif
