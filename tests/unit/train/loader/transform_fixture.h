/* A transform in isolation, without a store or a loader. */
#ifndef SL_TESTS_LOADER_TRANSFORM_FIXTURE_H
#define SL_TESTS_LOADER_TRANSFORM_FIXTURE_H

#include "tests/unit/common/image/test_images.h"
#include "train/loader/transform.h"

#define SAMPLER(bound)                                                                                       \
    "batch_sampler { sampler { min_scale: 0.3 min_aspect_ratio: 0.5 max_aspect_ratio: 2 } max_sample: 1 "    \
    "max_trials: 50 sample_constraint { " bound " } }"
#define SAMPLERS                                                                                             \
    "annotated_data_param { batch_sampler { max_sample: 1 max_trials: 1 }" SAMPLER(                          \
        "min_jaccard_overlap: 0.1") SAMPLER("min_object_coverage: 0.7")                                      \
        SAMPLER("max_jaccard_overlap: 1") "}"
#define ALL_INTERPOLATIONS "interp_mode: [LINEAR, AREA, NEAREST, CUBIC, LANCZOS4]"

typedef struct transform_fixture {
    sl_document *document;
    sl_transform transform;
    sl_transform_scratch scratch;
    float *out;
    size_t count;
} transform_fixture;

/* `text` is the body of a layer. Close the fixture even after a failure. */
sl_status try_open_transform_fixture(transform_fixture *fixture, const char *text, Caffe__Phase phase,
                                     sl_image_shape image);
transform_fixture open_transform_fixture(const char *text, Caffe__Phase phase, sl_image_shape image);
void close_transform_fixture(transform_fixture *fixture);

/* Writes the result to fixture->out. */
void apply_transform(transform_fixture *fixture, sl_transform_item *item);

sl_datum create_raw_datum(const sl_image *image);

/* Augments `file` `sample_count` times, each with a partial decode and through the cache, and fails if the
 * two differ. */
void check_partial_decodes(sl_bytes file, int channels, uint64_t sample_count);

#endif
