/* tests/integration/test_export.py runs our models in ONNX Runtime. */
#include "formats/onnx/model.h"

#include "common/platform/file.h"
#include "tests/support/test.h"

/* Writes a model of x + 1, with an unused constant of `unused_count` values. */
static sl_status write_sum(int64_t unused_count, const char *path)
{
    sl_onnx model = {0};
    float *values;
    sl_onnx_value x = sl_onnx_add_input(&model, "x", SL_ONNX_DIMS(SL_ONNX_DYNAMIC_DIM), "batch");
    sl_onnx_value one = sl_onnx_add_float(&model, 1);
    sl_onnx_add_zeros(&model, SL_ONNX_DIMS(unused_count), &values);
    sl_onnx_add_output(&model, SL_ONNX_NODE(&model, "Add", x, one), "y", SL_ONNX_DIMS(SL_ONNX_DYNAMIC_DIM),
                       "batch");
    sl_status status = sl_onnx_write(&model, "sum", path, &err);
    sl_onnx_free(&model);
    return status;
}

TEST(unused_initializers_are_pruned)
{
    const char *path = test_create_temp_path("sum.onnx");
    CHECK_OK(write_sum(10000, path));
    assert_in_range(sl_file_get_stamp(path).size, 50, 500);
}

TEST(a_model_over_the_protobuf_size_limit_is_rejected)
{
    const char *path = test_create_temp_path("sum.onnx");
    CHECK_FAILS(write_sum(INT32_MAX / 4, path), SL_INVALID, "sum.onnx: the model would pass the 2 GiB");
    CHECK_FAILS(write_sum(INT64_MAX, path), SL_INVALID, "2 GiB");
    CHECK(sl_file_get_kind(path) == SL_ABSENT);
}

TEST_MAIN(cmocka_unit_test(unused_initializers_are_pruned),
          cmocka_unit_test(a_model_over_the_protobuf_size_limit_is_rejected))
