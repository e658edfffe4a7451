/* Evaluation against the values that Caffe-SSD's own tests assert. */
#include <string.h>

#include "common/store/reader.h"
#include "common/store/writer.h"
#include "tests/support/test.h"
#include "train/evaluation/detection_evaluator.h"

TEST(average_precision_matches_caffe_ssd)
{
    static const uint32_t ranks[] = {2, 3, 5, 7, 11};
    CHECK_NEAR(sl_ap_compute(SL_INTEGRAL, ranks, 5, 5), 0.558528, 1e-5);
    CHECK_NEAR(sl_ap_compute(SL_VOC12, ranks, 5, 5), 0.591861, 1e-5);
    CHECK_NEAR(sl_ap_compute(SL_VOC07, ranks, 5, 5), 0.598662, 1e-5);
    CHECK_NEAR(sl_ap_compute(SL_INTEGRAL, ranks, 4, 5), 0.467619, 1e-5);
    CHECK_NEAR(sl_ap_compute(SL_VOC12, ranks, 4, 5), 0.500952, 1e-5);
    CHECK_NEAR(sl_ap_compute(SL_VOC07, ranks, 4, 5), 0.516017, 1e-5);
    for (int protocol = SL_VOC07; protocol <= SL_COCO; protocol++)
        CHECK(sl_ap_compute((sl_ap_protocol)protocol, ranks, 0, 0) == 0);
}

TEST(recall_thresholds_are_inclusive)
{
    static const uint32_t ranks[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
    for (size_t true_positives = 1; true_positives <= 10; true_positives++)
        CHECK_NEAR(sl_ap_compute(SL_VOC07, ranks, true_positives, 10), (double)(true_positives + 1) / 11,
                   1e-12);
}

static void check_pixels(Caffe__ResizeParameter__ResizeMode mode, sl_rect expected)
{
    Caffe__ResizeParameter resize = CAFFE__RESIZE_PARAMETER__INIT;
    resize.resize_mode = mode;
    resize.height = resize.width = 300;
    Caffe__TransformationParameter transform = CAFFE__TRANSFORMATION_PARAMETER__INIT;
    transform.resize_param = &resize;
    sl_geometry geometry;
    CHECK_OK(sl_geometry_sample(&(sl_geometry_settings){.transform = &transform}, 300, 500, &(sl_box_list){0},
                                &(sl_random){0}, &geometry, &err));
    sl_frame frame = {300, 500, sl_geometry_project_source(&geometry)};
    sl_rect actual = sl_detection_get_pixel_box(&frame, (const float[]){0, 1, 1, -.1f, .3f, .3f, .5f});
    CHECK_NEAR(actual.x1, expected.x1, 1e-4);
    CHECK_NEAR(actual.y1, expected.y1, 1e-4);
    CHECK_NEAR(actual.x2, expected.x2, 1e-4);
    CHECK_NEAR(actual.y2, expected.y2, 1e-4);
}

TEST(boxes_map_back_to_source_pixels)
{
    check_pixels(CAFFE__RESIZE_PARAMETER__RESIZE_MODE__WARP, (sl_rect){0, 90, 150, 150});
    check_pixels(CAFFE__RESIZE_PARAMETER__RESIZE_MODE__FIT_LARGE_SIZE_AND_PAD, (sl_rect){0, 50, 150, 150});
}

enum { SIDE = 100 };

static sl_store *create_single_image_store(const sl_record_box *boxes, size_t count)
{
    const char *path = test_create_temp_path("store");
    size_t area = (size_t)SIDE * SIDE;
    sl_datum datum = {1, SIDE, SIDE, .label = -1, .data = {test_alloc(area, 1), area}};
    sl_record_info info = {.key = {(const uint8_t *)"0", 1},
                           .label = -1,
                           .shape = {1, SIDE, SIDE},
                           .boxes = boxes,
                           .box_count = count};
    sl_store_writer *writer;
    sl_buffer value = {0};
    CHECK_OK(sl_store_create(path, &(sl_store_settings){.kind = SL_RECORD_ANNOTATED_DATUM}, &writer, &err));
    CHECK_OK(sl_annotated_pack(&datum, boxes, count, &value, &err));
    CHECK_OK(sl_store_add(writer, &info, sl_buffer_get_bytes(&value), &err));
    CHECK_OK(sl_store_finish(writer, &err));
    sl_store_writer_close(writer);
    sl_buffer_free(&value);
    sl_store *store;
    CHECK_OK(sl_store_open(path, &store, &err));
    return store;
}

/* `expected` has a letter per detection, by descending score: true positive, false positive or ignored. */
static void check_match_results(const float *rows, float iou_threshold, bool counts_difficult,
                                const char *expected)
{
    static const sl_record_box ground_truth[] = {{1, .1f, .1f, .3f, .3f, false, 0},
                                                 {1, .6f, .6f, .8f, .8f, true, 0}};
    sl_store *store = create_single_image_store(ground_truth, SL_COUNT(ground_truth));
    sl_detection_evaluator evaluator;
    CHECK_OK(sl_detection_evaluator_init(
        &evaluator, store, (sl_detection_eval_config){SL_VOC07, 2, 0, iou_threshold, counts_difficult},
        &err));
    CHECK_OK(sl_detection_evaluator_add_rows(&evaluator, 0, &(sl_frame){SIDE, SIDE, {0, 0, 1, 1}}, rows,
                                             strlen(expected), &err));
    sl_detection_evaluator_compute_ap(&evaluator);
    CHECK(evaluator.count == strlen(expected));
    CHECK(evaluator.result.classes[0].ground_truth_count == 1u + counts_difficult);
    for (size_t i = 0; i < evaluator.count; i++)
        CHECK(expected[i] == (evaluator.detections[i].true_positive ? 't'
                              : evaluator.detections[i].ignored     ? 'i'
                                                                    : 'f'));
    sl_detection_evaluator_free(&evaluator);
    sl_store_close(store);
}

TEST(detection_matching_agrees_with_caffe_ssd)
{
    static const float rows[] = {0, 1, .3f, .1f, 0,   .4f, .3f, /**/
                                 0, 1, .7f, 0,   .1f, .2f, .3f, /**/
                                 0, 1, .9f, .7f, .6f, .8f, .8f};
    check_match_results(rows, .3f, true, "ttf");
    check_match_results(rows, .3f, false, "itf");
}

TEST(touching_boxes_have_positive_iou_and_disjoint_ones_zero)
{
    check_match_results((const float[]){0, 1, 1, .3f, .1f, .5f, .3f}, .02f, true, "t");
    check_match_results((const float[]){0, 1, 1, .305f, .1f, .5f, .3f}, 1e-6f, true, "f");
}

TEST_MAIN(cmocka_unit_test(detection_matching_agrees_with_caffe_ssd),
          cmocka_unit_test(touching_boxes_have_positive_iou_and_disjoint_ones_zero),
          cmocka_unit_test(average_precision_matches_caffe_ssd),
          cmocka_unit_test(recall_thresholds_are_inclusive),
          cmocka_unit_test(boxes_map_back_to_source_pixels))
