#include "tests/unit/train/loader/transform_fixture.h"

sl_status try_open_transform_fixture(transform_fixture *fixture, const char *text, Caffe__Phase phase,
                                     sl_image_shape image)
{
    *fixture = (transform_fixture){0};
    CHECK_OK(sl_document_parse_text("layer", (sl_bytes){(const uint8_t *)text, strlen(text)},
                                    &caffe__layer_parameter__descriptor, &fixture->document, &err));
    return sl_transform_open(&fixture->transform, fixture->document, sl_document_get_root(fixture->document),
                             phase, image, &err);
}

transform_fixture open_transform_fixture(const char *text, Caffe__Phase phase, sl_image_shape image)
{
    transform_fixture fixture;
    CHECK_OK(try_open_transform_fixture(&fixture, text, phase, image));
    fixture.count = (size_t)fixture.transform.output.channels * fixture.transform.output.height *
                    fixture.transform.output.width;
    fixture.out = test_alloc(fixture.count, sizeof *fixture.out);
    return fixture;
}

void close_transform_fixture(transform_fixture *fixture)
{
    sl_transform_scratch_free(&fixture->scratch);
    sl_transform_close(&fixture->transform);
    sl_document_close(fixture->document);
}

sl_datum create_raw_datum(const sl_image *image)
{
    uint8_t *planes = test_alloc(sl_image_get_size(image), 1);
    sl_image_to_planes(image, planes);
    return (sl_datum){image->channels, image->height, image->width,
                      .data = {planes, sl_image_get_size(image)}};
}

void apply_transform(transform_fixture *fixture, sl_transform_item *item)
{
    CHECK_OK(sl_transform_apply(&fixture->transform, item, &fixture->scratch, fixture->out, &err));
}

void check_partial_decodes(sl_bytes file, int channels, uint64_t sample_count)
{
    sl_datum datum = {.encoded = true, .data = file};
    sl_image_cache *cache = nullptr;
    CHECK_OK(sl_image_cache_open(1, 1 << 26, &cache, &err));
    transform_fixture fixture = open_transform_fixture(
        SAMPLERS "transform_param { expand_param { prob: 0.5 max_expand_ratio: 4 } resize_param "
                 "{ height: 37 width: 45 " ALL_INTERPOLATIONS " } }",
        CAFFE__PHASE__TRAIN, (sl_image_shape){channels, 1, 1});
    float *partial = test_alloc(fixture.count, sizeof *partial);
    for (uint64_t sample = 0; sample < sample_count; sample++) {
        for (int cached = 0; cached < 2; cached++) {
            memcpy(partial, fixture.out, fixture.count * sizeof *partial);
            sl_record_box box = {.label = 1, 0.3f, 0.3f, 0.8f, 0.7f};
            apply_transform(&fixture, &(sl_transform_item){.datum = &datum,
                                                           .boxes = {&box, 1},
                                                           .random.key = sample,
                                                           .cache = cached ? cache : nullptr});
        }
        assert_memory_equal(partial, fixture.out, fixture.count * sizeof *partial);
    }
    bool should_cache, is_cached = false;
    for (int reduction = 1; reduction <= 8; reduction *= 2)
        is_cached |= sl_image_cache_find(cache, 0, reduction, &should_cache) != nullptr;
    CHECK(is_cached);
    close_transform_fixture(&fixture);
    sl_image_cache_close(cache);
}
