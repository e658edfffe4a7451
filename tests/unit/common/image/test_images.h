/* Synthetic images and image files. All results stay valid until the program exits. */
#ifndef SL_TESTS_IMAGE_TEST_IMAGES_H
#define SL_TESTS_IMAGE_TEST_IMAGES_H

#include "common/image/decode.h"
#include "tests/support/test.h"

#define BYTES(literal) ((sl_bytes){(const uint8_t *)(literal), sizeof(literal) - 1})

/* The returned images do not own their pixels. */
sl_image create_noise_image(int channels, int height, int width, uint64_t seed);
sl_image decode_test_image(sl_bytes file, sl_decode_request request);

sl_bytes encode_test_image(const sl_image *image, sl_image_format format);
/* Returns a copy of `file` with `removed` bytes at `offset` replaced by `inserted`. */
sl_bytes splice_bytes(sl_bytes file, size_t offset, size_t removed, sl_bytes inserted);

/* Validates and decodes `file`, fails the test if the two disagree, and returns their status. */
sl_status validate_and_decode(sl_bytes file);

/* The mean is over all samples. The shapes must be equal. */
double compute_mean_abs_difference(const sl_image *a, const sl_image *b);

#endif
