/* Nets opened from text, for the tests of layers and nets. */
#ifndef SL_TESTS_LAYERS_TEST_NET_H
#define SL_TESTS_LAYERS_TEST_NET_H

#include "tests/support/test.h"
#include "train/model/net.h"

typedef struct test_net {
    sl_device *device; /* NULL if the options supplied a device. */
    sl_document *document;
    sl_net *net;
    const sl_net_info *info;
} test_net;

/* Without a device in `options`, uses ref. The text is called "net.prototxt" in messages. On failure
 * nothing is left to close. */
sl_status test_net_try_open(const char *text, sl_net_options options, test_net *net);
test_net test_net_open(const char *text, sl_net_options options);
void test_net_close(test_net *net);

typedef struct test_values {
    float *values; /* In Caffe's order. */
    size_t count;
} test_values;

/* Values in [-1, 1) that record_caffe.py computes too. */
test_values test_generate_pattern(uint64_t stream, size_t count);

test_values test_net_read_output(const test_net *net, size_t output);
test_values test_net_read_input_gradient(const test_net *net, size_t input);
test_values test_net_read_weights(const test_net *net, size_t parameter);
test_values test_net_read_gradient(const test_net *net, size_t parameter);

/* Returns the exclusive upper bound of an integer input: 3 for "label", 7 for "below7...", and 0 for any
 * other input. */
int test_get_input_bound(const sl_net_input *input);
test_values test_net_generate_input(const test_net *net, size_t input);
void test_net_set_input(const test_net *net, size_t input, const float *values);
/* Fills every input and parameter with its pattern. */
void test_net_fill(const test_net *net);

/* Always with the same random key. Returns the loss. */
float test_net_forward(const test_net *net);

#endif
